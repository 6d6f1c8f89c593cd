//! Shell patterns for paths.
//!
//! They become regular expressions here because the crates for globs either match bytes in place of
//! characters, or have no alternatives.

use std::iter::Peekable;
use std::path::{self, Path};
use std::str::Chars;

use regex::{Regex, RegexBuilder};

use crate::error::{Error, Result};

pub struct Glob(Regex);

impl Glob {
    pub fn new(pattern: &str) -> Result<Self> {
        let malformed = |reason| Error::InvalidArgument(format!("the glob {pattern:?} {reason}"));
        let pattern = pattern.replace(path::is_separator, "/");
        let expression = translate(pattern.trim_start_matches("./")).map_err(malformed)?;
        RegexBuilder::new(&format!("^(?:{expression})$"))
            .case_insensitive(true)
            .dot_matches_new_line(true)
            .build()
            .map(Self)
            .map_err(|_| malformed("is too complex"))
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.0.is_match(&path.to_string_lossy().replace(path::is_separator, "/"))
    }
}

fn translate(pattern: &str) -> Result<String, &'static str> {
    let (mut rest, mut expression) = (pattern.chars().peekable(), String::new());
    let (mut open_braces, mut previous) = (0, None);
    while let Some(character) = rest.next() {
        match character {
            '?' => expression.push('.'),
            '*' => {
                let is_double = rest.next_if_eq(&'*').is_some();
                let starts_a_name = matches!(previous, None | Some('/' | '{' | ','));
                if is_double && starts_a_name && rest.next_if_eq(&'/').is_some() {
                    expression.push_str("(?:.*/)?");
                    continue;
                }
                expression.push_str(".*");
            }
            '[' => expression.push_str(&translate_class(&mut rest)?),
            '{' => {
                open_braces += 1;
                expression.push_str("(?:");
            }
            ',' if open_braces > 0 => expression.push('|'),
            '}' if open_braces > 0 => {
                open_braces -= 1;
                expression.push(')');
            }
            '}' => return Err("has a } without a {"),
            separator if path::is_separator(separator) => expression.push('/'),
            '\\' => expression.push_str(&literal(rest.next().ok_or("ends in a backslash")?)),
            other => expression.push_str(&literal(other)),
        }
        previous = Some(character);
    }
    if open_braces > 0 { Err("has a { without a }") } else { Ok(expression) }
}

/// Translates what follows a `[`. A `]` that comes first and a `-` at either end are themselves.
fn translate_class(rest: &mut Peekable<Chars<'_>>) -> Result<String, &'static str> {
    const UNCLOSED: &str = "has a [ without a ]";
    let negation =
        if rest.next_if(|first| matches!(first, '!' | '^')).is_some() { "^" } else { "" };
    let mut members = vec![rest.next().ok_or(UNCLOSED)?];
    while rest.next_if_eq(&']').is_none() {
        members.push(rest.next().ok_or(UNCLOSED)?);
    }
    let (mut class, mut members) = (String::new(), &members[..]);
    loop {
        match members {
            [low, '-', high, ..] if low > high => return Err("has a range that runs backwards"),
            [low, '-', high, others @ ..] => {
                class.push_str(&format!("{}-{}", literal(*low), literal(*high)));
                members = others;
            }
            [single, others @ ..] => {
                class.push_str(&literal(*single));
                members = others;
            }
            [] => return Ok(format!("[{negation}{class}]")),
        }
    }
}

fn literal(character: char) -> String {
    regex::escape(character.encode_utf8(&mut [0; 4]))
}
