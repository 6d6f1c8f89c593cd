//! The benchmark corpora, which `benches/prepare.sh` downloads.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

pub struct Corpus {
    pub name: String,
    /// Keys and values, in the order of loading.
    pub records: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Corpus {
    fn new(name: &str, mut records: Vec<(Vec<u8>, Vec<u8>)>) -> Self {
        assert!(!records.is_empty(), "the corpus {name} is empty; run benches/prepare.sh");
        let mut seen = HashSet::new();
        records.retain(|(key, _)| seen.insert(key.clone()));
        Self { name: name.into(), records }
    }

    pub fn shuffled(mut self) -> Self {
        self.records.sort();
        fastrand::Rng::with_seed(1).shuffle(&mut self.records);
        self
    }

    /// Every file of a folder, under a URL-like key, shuffled.
    pub fn folder(name: &str, folder: &Path) -> Self {
        let files = walkdir::WalkDir::new(folder)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        let record = |entry: walkdir::DirEntry| {
            let key = format!(
                "https://docs.example.org/{}",
                entry.path().strip_prefix(folder).unwrap().display()
            );
            (key.into_bytes(), fs::read(entry.path()).unwrap())
        };
        Self::new(name, files.map(record).collect()).shuffled()
    }

    /// The HTML pages of five Debian documentation packages.
    pub fn pages(corpora: &Path) -> Self {
        Self::folder("pages", &corpora.join("pages"))
    }

    /// Each package of Debian's list as a JSON object, in the list's order, ten times over under
    /// different prefixes.
    pub fn records(corpora: &Path) -> Self {
        let text = fs::read_to_string(corpora.join("packages.txt")).unwrap_or_default();
        let mut records = Vec::new();
        for paragraph in text.split("\n\n").filter(|paragraph| !paragraph.trim().is_empty()) {
            let unfolded = paragraph.replace("\n ", " ");
            let fields: Vec<_> =
                unfolded.lines().filter_map(|line| line.split_once(": ")).collect();
            let field =
                |name| fields.iter().find(|(key, _)| *key == name).map_or("", |(_, value)| value);
            let members: Vec<_> = fields
                .iter()
                .map(|&(key, value)| {
                    format!("{}:{}", serde_json::json!(key), serde_json::json!(value))
                })
                .collect();
            let json = format!("{{{}}}", members.join(","));
            records.push((format!("{}/{}", field("Package"), field("Version")), json));
        }
        let copy = |copy| {
            records
                .iter()
                .map(move |(key, json)| (format!("{copy}/{key}").into(), json.clone().into()))
        };
        Self::new("records", (0..10).flat_map(copy).collect())
    }

    pub fn bytes(&self) -> u64 {
        self.records.iter().map(|(key, value)| (key.len() + value.len()) as u64).sum()
    }
}
