//! The manual names only what exists.

use std::fs;
use std::path::{Path, PathBuf};

fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn each_guarantee_names_real_tests() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let read = |path: &PathBuf| fs::read_to_string(path).unwrap();
    let sources: String = files(&root.join("tests")).iter().map(read).collect();
    let page = read(&root.join("SECURITY.md"));
    let table = page.lines().skip_while(|line| *line != "| Guarantee | Tests |").skip(2);
    let rows = table.map_while(|row| row.rsplit('|').nth(1));
    let names: Vec<&str> = rows.flat_map(|row| row.split('`').skip(1).step_by(2)).collect();
    assert!(names.len() > 20);
    for name in names.iter().filter(|name| !name.ends_with(".rs")) {
        assert!(sources.contains(&format!("\nfn {name}(")), "no test is named {name}");
    }
}
