//! The options that the comparisons share.

use std::collections::BTreeMap;
use std::path::Path;

use crate::corpus::Corpus;
use crate::target;

pub struct Arguments(BTreeMap<String, String>);

impl Arguments {
    pub fn read() -> Self {
        let words = Vec::from_iter(std::env::args().skip(1));
        Self(words.chunks(2).map(|pair| (pair[0].clone(), pair.get(1).expect("an option needs a value").clone())).collect())
    }

    pub fn get(&self, option: &str) -> Option<&str> {
        self.0.get(option).map(String::as_str)
    }

    pub fn rounds(&self) -> usize {
        self.get("--rounds").map_or(3, |count| count.parse().expect("--rounds takes a number"))
    }

    pub fn has_row(&self, name: &str) -> bool {
        self.get("--rows").is_none_or(|texts| texts.split(',').any(|text| name.contains(text)))
    }

    /// Each is loaded when its turn comes.
    pub fn corpora(&self, default: &'static str) -> impl Iterator<Item = Corpus> {
        let downloads = target().join("corpora");
        self.get("--corpus").unwrap_or(default).split(',').map(move |name| match name {
            "pages" => Corpus::pages(&downloads),
            "records" => Corpus::records(&downloads),
            "shuffled" => Corpus { name: name.into(), ..Corpus::records(&downloads).shuffled() },
            "small" => Corpus { name: name.into(), records: (0..2_000_000).map(crate::small_record).collect() },
            folder => Corpus::folder(folder, Path::new(folder)),
        })
    }
}
