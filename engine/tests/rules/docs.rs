//! Every rule example in the manual loads.

use std::{fs, path::Path};

use penstock_engine::rules::{Problems, parse, parse_either, parse_rule};

/// Loads a whole configuration, a list of rules, one rule, or some fields of a rule. None: the
/// block is something else, such as Envoy's own configuration.
fn load(block: &str) -> Option<Result<(), Problems>> {
    let first =
        block.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))?;
    let has = |field: &str| block.lines().any(|line| line.starts_with(field));
    let is_envoy = block.contains("@type") || block.contains("apiVersion");
    Some(match first.split(':').next()? {
        _ if is_envoy => return None,
        "rules" | "settings" | "admin" | "group" | "max_keys" => parse_either(block).map(drop),
        "- name" | "- {name" if block.contains("limit:") => {
            parse(&format!("rules:\n{block}")).map(drop)
        }
        "name" if has("limit:") => parse_rule(block).map(drop),
        "match" | "unless" | "key" | "cost" | "count" | "overrides" | "response" | "adaptive" => {
            let limit = if has("limit:") { "" } else { "\nlimit: 1000/s" };
            parse_rule(&format!("{block}\nname: example{limit}")).map(drop)
        }
        _ => return None,
    })
}

#[test]
fn every_example_loads() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.chain(fs::read_dir(&root).unwrap().map(|entry| entry.unwrap().path()));
    let mut loaded = 0;
    for page in pages.filter(|page| page.extension().is_some_and(|ending| ending == "md")) {
        for fenced in fs::read_to_string(&page).unwrap().split("```yaml\n").skip(1) {
            let block = fenced.split("```").next().unwrap();
            let indent = " ".repeat(block.len() - block.trim_start_matches(' ').len());
            let lines = block.lines().map(|line| line.trim_prefix(&indent));
            match load(&lines.collect::<Vec<_>>().join("\n")) {
                Some(Ok(())) => loaded += 1,
                Some(Err(problems)) => panic!("{}:\n{block}\n{problems}", page.display()),
                None => assert!(!page.ends_with("rules.md"), "not loaded:\n{block}"),
            }
        }
    }
    assert!(loaded >= 10, "only {loaded} examples were found");
}
