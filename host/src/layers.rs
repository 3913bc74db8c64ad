//! Holds the folders of the source to the order in which `docs/architecture.md` draws them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// From the top down.
fn layers() -> Vec<&'static str> {
    let drawing = include_str!("../../docs/architecture.md").split("```").nth(1).unwrap();
    drawing.lines().skip(1).flat_map(|line| line.split("  ").next().unwrap().split(", ")).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}

/// The first part of each path that begins with `crate::`.
fn imports(code: &str) -> impl Iterator<Item = &str> {
    code.split("crate::").skip(1).flat_map(|path| {
        let group = path.strip_prefix('{').and_then(|group| group.split_once("};"));
        let paths = group.map_or_else(|| vec![path], |(group, _)| group.split(',').collect());
        paths.into_iter().filter_map(|path| words(path).next())
    })
}

/// The files below a folder, but for tests, which may use all of the product.
fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        _ if path.file_stem().is_some_and(|name| ["tests", "simulation", "golden"].iter().any(|it| name == *it)) => {
            Vec::new()
        }
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some(path)),
    }
}

#[test]
fn imports_point_down() {
    let (root, layers) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), layers());
    let mut homes: HashMap<_, _> = layers.iter().map(|layer| (*layer, *layer)).collect();
    for export in include_str!("lib.rs").split("pub use ").skip(1) {
        let names = Vec::from_iter(words(export.split(';').next().unwrap()));
        names.iter().for_each(|name| _ = homes.entry(name).or_insert(names[0]));
    }
    for entry in fs::read_dir(&root).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let is_known = layers.contains(&&*name) || ["lib.rs", "main.rs", "layers.rs", "fuzz"].contains(&&*name);
        assert!(is_known, "{name} is in no layer");
    }
    let mut upward = Vec::new();
    for (height, layer) in layers.iter().enumerate() {
        for file in sources(root.join(layer)) {
            let text = fs::read_to_string(&file).unwrap();
            let lines = text.split("\nmod tests {").next().unwrap().lines();
            let code = String::from_iter(lines.filter(|line| !line.trim_start().starts_with("//")));
            let is_above = |name: &&str| homes.get(name).is_some_and(|home| layers[..height].contains(home));
            upward.extend(imports(&code).filter(is_above).map(|name| format!("{}: {name}", file.display())));
        }
    }
    assert_eq!(upward, [""; 0]);
}
