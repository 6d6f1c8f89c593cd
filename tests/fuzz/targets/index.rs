#![no_main]

libfuzzer_sys::fuzz_target!(|edits: &[u8]| gzstore::read_with_edited_file("index/", edits));
