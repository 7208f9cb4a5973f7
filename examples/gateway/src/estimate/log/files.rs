//! Log files as people have them: rotated, compressed, and saved on any system.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use regex::Regex;

const STANDARD_INPUT: &str = "-";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// A name, then the dates, numbers and extensions that logging and rotation add.
static ROTATED: LazyLock<Regex> = LazyLock::new(|| {
    let date = r"[._-]?20\d\d[._-]?[01]\d[._-]?[0-3]\d(?:[T._-]?\d[\d.:_-]*\d)?";
    let extension = r"\.(?i:log|txt|clf|jsonl?|ndjson|old|gz)";
    let number = r"\.\d{1,4}";
    // A number right after a digit belongs to the name, as in `shop-v1.2.log`.
    let pattern = format!(
        r"^(?:(.*?\D){number}(?:{extension})*|(.*?)(?:(?:{date}|{extension})(?:{number})?)*)$"
    );
    Regex::new(&pattern).expect("the pattern is fixed")
});

/// Gathers each app's files: those of one folder whose names differ only by rotation.
pub fn by_app(paths: &[PathBuf]) -> Vec<(String, Vec<&Path>)> {
    let mut apps: Vec<(String, Vec<&Path>)> = Vec::new();
    for path in paths {
        let name = app_name(path);
        let is_its_app = |(known, files): &&mut (String, Vec<&Path>)| {
            *known == name && is_same(folder(files[0]), folder(path))
        };
        match apps.iter_mut().find(is_its_app) {
            Some((_, files)) if files.iter().any(|file| is_same(file, path)) => {}
            Some((_, files)) => files.push(path),
            None => apps.push((name, vec![path])),
        }
    }
    let names: Vec<_> = apps.iter().map(|(name, _)| name.clone()).collect();
    for (name, files) in &mut apps {
        if name.is_empty() || names.iter().filter(|other| *other == name).count() > 1 {
            *name = folder(files[0]).join(&name).display().to_string();
        }
    }
    apps
}

pub fn is_same(a: &Path, b: &Path) -> bool {
    a == b || a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// Gives the file's text as UTF-8.
pub fn open(path: &Path) -> io::Result<impl Read + use<>> {
    let source: Box<dyn Read> =
        if path == STANDARD_INPUT { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut source = BufReader::new(source);
    let unpacked: Box<dyn Read> = if source.fill_buf()?.starts_with(&GZIP_MAGIC) {
        Box::new(MultiGzDecoder::new(source))
    } else {
        Box::new(source)
    };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked))
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."))
}

fn app_name(path: &Path) -> String {
    if path == STANDARD_INPUT {
        return "stdin".to_owned();
    }
    let mut name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    // `access.log.1` takes two rounds.
    for _ in 0..2 {
        if let Some(found) = ROTATED.captures(&name) {
            name = found.extract::<1>().1[0].to_owned();
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotation_is_taken_off_a_name_and_nothing_else() {
        let rotated = [
            "shop.log",
            "shop.log.1",
            "shop.log.12.gz",
            "shop.log-20270104.gz",
            "shop.log.2027-01-04",
            "shop-2027-01-04.log",
            "shop-2027-01-04T10-00-00.000.log.gz",
            "shop.1.log",
            "shop.json",
            "shop",
        ];
        for file in rotated {
            assert_eq!(app_name(Path::new(file)), "shop", "{file}");
        }
        for name in ["shop-2", "shop-v1.2", "shop.example.com", "10.0.0.1"] {
            assert_eq!(app_name(Path::new(&format!("{name}.log.1"))), name);
        }
    }
}
