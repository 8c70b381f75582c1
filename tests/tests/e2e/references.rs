//! What the README and the manual point to is there.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use penstock_tests::*;

use crate::manual::pages;

fn outside_code_blocks(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    };
    outside_code_blocks(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut broken, mut followed) = (Vec::new(), 0);
    let others = ["CONTRIBUTING.md", "CHANGELOG.md"].map(|name| repository().join(name));
    for page in pages().chain(others) {
        let text = outside_code_blocks(&page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            followed += 1;
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor);
            if !(target.exists() && has_anchor()) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty() && followed > 50, "of {followed} links: {broken:#?}");
}

#[test]
fn every_test_that_the_reliability_page_names_exists() {
    let mut grep = Command::new("grep");
    grep.args(["-rhoE", "--include=*.rs", "fn [a-z0-9_]+"]).current_dir(repository());
    let functions = output_of(grep.args(["admin-api", "engine", "protocol", "tests"]));
    let functions: BTreeSet<_> = functions.lines().map(|line| &line["fn ".len()..]).collect();

    let page = outside_code_blocks(&repository().join("docs/reliability.md"));
    let last_cells = page.lines().filter_map(|row| row.strip_suffix(" |")?.rsplit(" | ").next());
    let named: Vec<_> = last_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let missing: Vec<_> = named.iter().filter(|name| !functions.contains(**name)).collect();
    assert!(missing.is_empty() && named.len() > 40, "of {} tests: {missing:#?}", named.len());
}
