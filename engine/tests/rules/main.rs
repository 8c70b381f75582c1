#[test]
fn show() {
    use penstock_engine::rules::*;
    let file = parse(include_str!("full.yaml")).unwrap();
    println!("{}", to_yaml(&file));
    assert_eq!(parse(&to_yaml(&file)).unwrap(), file);
    assert_eq!(parse(&serde_json::to_string(&file).unwrap()).unwrap(), file);
    for rule in &file.rules {
        println!("{} {:#?}", describe(rule), describe_fully(rule, Some(3)));
    }
    let mut other = file.clone();
    other.rules[0] = parse_rule("name: login\nlimit: 3/s\nmode: shadow").unwrap();
    println!("{}", diff(&file, &other));
}
