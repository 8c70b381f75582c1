//! Inline rules, changed by a listener update.

use penstock_tests::*;

use super::{envoy_with, passes, retry_after};

fn rules(limits: &[(&str, &str)]) -> String {
    let rule = |(name, limit): &(&str, &str)| {
        format!("{{name: {name}, match: {{paths: /{name}}}, limit: {limit}}}")
    };
    format!("rules: [{}]", limits.iter().map(rule).collect::<Vec<_>>().join(", "))
}

#[tokio::test]
async fn edits_keep_counts() {
    let first = rules(&[
        ("kept", "3/300d"),
        ("raised", "10/300d"),
        ("lowered", "10/300d"),
        ("shortened", "5/300d"),
        ("switched", "2/300d"),
    ]);
    let mut envoy = envoy_with(&first).reloadable().start().await;
    for (path, limit) in
        [("/kept", 3), ("/raised", 10), ("/lowered", 10), ("/shortened", 5), ("/switched", 2)]
    {
        assert_eq!(passes(12, envoy.get(path)).await, limit);
    }

    let second = rules(&[
        ("inserted", "1/300d"),
        ("switched", "2/300d, algorithm: sliding_log"),
        ("shortened", "5/s"),
        ("lowered", "5/300d"),
        ("raised", "15/300d"),
        ("kept", "3/300d"),
    ]);
    assert!(envoy.reconfigure(0, &second).await);
    for (path, more) in
        [("/kept", 0), ("/raised", 5), ("/lowered", 0), ("/switched", 2), ("/inserted", 1)]
    {
        assert_eq!(passes(12, envoy.get(path)).await, more, "{path}");
    }
    assert!(retry_after(&envoy.get("/lowered").reply().await) <= 60 * 86_400);
    wait_until("the shorter period", async || envoy.get("/shortened").status().await == 200).await;

    assert!(!envoy.reconfigure(0, &rules(&[("kept", "plenty")])).await);
    assert_eq!(passes(3, envoy.get("/kept")).await, 0);
}

#[tokio::test]
async fn bad_inline_rules_fail_the_load_with_line_and_field() {
    let log = Envoy::with("rules:\n  - name: a\n    limit: 5/s\n    brust: 9").rejection().await;
    assert!(log.contains("line 4: rules[0].brust: unknown field: did you mean `burst`?"), "{log}");
}
