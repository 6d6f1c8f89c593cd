//! Finds a record's key in its JSON.

use serde_json::value::RawValue;

use super::json::{for_each_member, not_json, unquote};
use super::reject::rejected;
use crate::error::Result;

/// Checks that `record` is one object, and returns the string or number in `field`: the name of a
/// top-level field, or a JSON pointer if it starts with `/`.
pub fn key_of(record: &[u8], field: &str) -> Result<Vec<u8>> {
    let value = match field.strip_prefix('/') {
        None => member(record, field)?,
        Some(pointer) => {
            let mut names =
                pointer.split('/').map(|name| name.replace("~1", "/").replace("~0", "~"));
            let first = member(record, &names.next().unwrap_or_default())?;
            names.try_fold(first, |value, name| child(value, &name))?
        }
    };
    match value.as_bytes()[0] {
        b'"' => Ok(unquote(value).map_err(not_json)?.as_bytes().into()),
        // pandas writes the whole numbers of a column that has gaps as 1001.0.
        b'-' | b'0'..=b'9' => Ok(match value.split_once('.') {
            Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole.into(),
            _ => value.into(),
        }),
        first => {
            let hint = if b"{[".contains(&first) {
                "; a pointer such as /a/b reaches into it"
            } else {
                ""
            };
            Err(rejected(format!("the field {field:?} is neither a string nor a number{hint}")))
        }
    }
}

fn child<'a>(value: &'a str, name: &str) -> Result<&'a str> {
    let found = match value.as_bytes()[0] {
        b'{' => return member(value.as_bytes(), name),
        b'[' => name.parse().ok().and_then(|number| element(value, number)),
        _ => None,
    };
    found.ok_or_else(|| rejected(format!("no field {name:?}")))
}

fn element(array: &str, number: usize) -> Option<&str> {
    let mut rest = array;
    for passed in 0.. {
        // Past the bracket or the comma.
        let mut values =
            serde_json::Deserializer::from_str(rest.get(1..)?).into_iter::<&RawValue>();
        let value = values.next()?.ok()?.get();
        if passed == number {
            return Some(value);
        }
        rest = rest[1 + values.byte_offset()..].trim_start();
    }
    None
}

fn member<'a>(object: &'a [u8], field: &str) -> Result<&'a str> {
    let (mut found, mut count) = (None, 0);
    for_each_member(object, |name, value| {
        if unquote(name).is_ok_and(|name| name == field) {
            found = Some(value);
            count += 1;
        }
    })?;
    match found {
        Some(_) if count > 1 => Err(rejected(format!("the field {field:?} appears twice"))),
        Some(value) => Ok(value),
        None => Err(rejected(format!("no field {field:?}{}", other_names(object, field)?))),
    }
}

/// The field that was probably meant, or else the first few that could hold a key.
fn other_names(object: &[u8], field: &str) -> Result<String> {
    let (mut similar, mut others) = (None, Vec::new());
    for_each_member(object, |name, value| {
        let bare = name.trim_matches('"').trim();
        if bare.eq_ignore_ascii_case(field) {
            similar.get_or_insert(format!(", but there is {name}"));
        } else if field.split_once('.').is_some_and(|(start, _)| start == bare) {
            similar
                .get_or_insert(format!("; for a nested one, write /{}", field.replace('.', "/")));
        } else if others.len() < 8 && name.len() < 50 && !value.starts_with('[') {
            others.push(name);
        }
    })?;
    let listed = || (!others.is_empty()).then(|| format!("; there is {}", others.join(", ")));
    Ok(similar.or_else(listed).unwrap_or_default())
}
