//! The filter's logic on virtual time: real workers over shared data in memory.

mod arithmetic;
mod bad_replies;
mod clients;
mod costs;
mod edits;
mod loading;
mod matching;
mod memory;
mod replies;
mod rules_together;
mod sync;
mod waiting;

use penstock_engine::{
    testing::{Proxy, World, seeded},
    time::{MILLISECOND, Micros, SECOND},
};

const MINUTE: Micros = 60 * SECOND;
const HOUR: Micros = 60 * MINUTE;
/// Long enough for news to reach every worker, and counts the server.
const SETTLE: Micros = 400 * MILLISECOND;
const RATE_ALGORITHMS: [&str; 4] =
    ["token_bucket", "fixed_window", "sliding_window", "sliding_log"];

/// One proxy of four workers, with these inline rules.
fn standalone(rules: &str) -> (World, Proxy) {
    let mut world = World::new(1);
    let proxy = world.start(&format!("rules: [{rules}]"), 4);
    (world, proxy)
}

/// One proxy of four workers that has these rules from the server.
fn managed(rules: &str) -> (World, Proxy) {
    let mut world = World::new(1);
    let proxy = world.start("admin: {cluster: penstock}", 4);
    save(&mut world, rules);
    (world, proxy)
}

fn save(world: &mut World, rules: &str) {
    world.server.save(&format!("rules: [{rules}]"));
    world.advance(SETTLE);
}
