//! Each folder of the core imports only from those before it.

#![allow(clippy::unwrap_used, reason = "these are tests")]

use std::path::{Path, PathBuf};

use regex::Regex;

const LAYERS: [&str; 10] =
    ["sync", "model", "ports", "routing", "traffic", "rules", "savings", "node", "leader", "admin"];

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// The first segment of each path that begins at the crate's root.
fn imported_roots(source: &str) -> Vec<String> {
    let comment = Regex::new("//.*").unwrap();
    let from_root = Regex::new(r"(?:^|[^$])crate::(?:\{([^;]*)\};|(\w+))").unwrap();
    let rest_of_path = Regex::new(r"::(\{[^{}]*\}|\w+)").unwrap();
    let mut roots = Vec::new();
    for found in from_root.captures_iter(&comment.replace_all(source, "")) {
        let mut paths = found.get(1).or(found.get(2)).unwrap().as_str().to_owned();
        while rest_of_path.is_match(&paths) {
            paths = rest_of_path.replace_all(&paths, "").into_owned();
        }
        roots.extend(
            paths.split(',').map(str::trim).filter(|root| !root.is_empty()).map(String::from),
        );
    }
    roots
}

#[test]
fn no_import_goes_back_up() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for folder in source.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if !folder.is_dir() {
            continue;
        }
        let rank = LAYERS.iter().position(|layer| folder.ends_with(layer));
        let allowed = &LAYERS[..=rank.unwrap_or_else(|| panic!("{folder:?} is not a layer"))];
        for file in files_under(&folder) {
            for root in imported_roots(&std::fs::read_to_string(&file).unwrap()) {
                let is_allowed = allowed.contains(&root.as_str()) || root == "testing";
                assert!(is_allowed, "{file:?} imports `crate::{root}`, which is not below it");
            }
        }
    }
}

#[test]
fn nested_and_inline_paths_are_found() {
    let source =
        "use crate::{model::{A, b::{C, D}}, Root};\nfn f() { crate::admin::g() } // crate::no";
    assert_eq!(imported_roots(source), ["model", "Root", "admin"]);
}
