use boxoffice::{
    lab::{
        cluster::{Cluster, Plan},
        explore::explore,
    },
    strategy,
};
use serde_json::json;

use crate::{BINARY, boxoffice, ends_with, json_of};

#[tokio::test]
async fn only_the_unsafe_strategies_have_an_ordering_that_oversells() {
    let mut plan = Plan::new(BINARY, 2).serving(strategy::ALL);
    plan.flags.push("--no-jobs".into());
    let cluster = Cluster::start(plan).await.unwrap();
    for strategy in strategy::ALL {
        let found = explore(&cluster, strategy).await.unwrap();
        let is_unsafe = matches!(strategy.name, "none" | "mutex");
        assert_eq!(found.oversold > 0, is_unsafe, "{found:?}");
        assert_eq!(found.shortest.is_some(), is_unsafe, "{found:?}");
        assert_eq!((found.unsold, found.cut_short), (0, 0), "{found:?}");
        // `atomic` has the fewest: two steps a buyer, which interleave in six ways.
        assert!(found.orderings >= 6, "{found:?}");
    }
}

/// A buyer reads, writes and is answered. If both read first, in either order, their other four
/// steps interleave in 6 ways. If one writes first, its answer falls in one of 3 places.
#[test]
fn the_orderings_of_none_are_those_counted_on_paper() {
    let found = json_of("explore none");
    assert_eq!(found["strategy"], "none");
    assert_eq!(found["oversold"], 2 * 6);
    assert_eq!(found["orderings"], 2 * 6 + 2 * 3);

    let steps = found["shortest"].as_array().unwrap();
    assert_eq!([&steps[0]["point"], &steps[1]["point"]], ["read", "read"]);
    let damage: Vec<_> = steps.iter().filter(|step| step["damage"] == true).collect();
    assert_eq!(damage.len(), 1);
    assert_eq!(damage[0]["sold"], 2);
    let cause = steps.iter().find(|step| step["cause"] == true).unwrap();
    assert_eq!(json!([cause["actor"], cause["point"]]), json!([damage[0]["actor"], "read"]));
}

#[test]
fn a_mutex_is_enough_on_one_instance_and_not_on_two() {
    let (one, _) = ends_with(0, &mut boxoffice("explore mutex --instances 1"));
    assert!(one.contains(" 0 oversell") && !one.contains("DAMAGE"), "{one}");
    assert!(one.contains("pause points") && one.contains("no faults"), "{one}");

    let (two, _) = ends_with(0, &mut boxoffice("explore mutex"));
    assert!(two.contains("DAMAGE") && two.contains("A+B"), "{two}");
}

#[test]
fn an_unknown_strategy_is_refused_with_the_choices() {
    let (_, error) = ends_with(2, &mut boxoffice("explore hope"));
    assert!(error.contains("hope") && error.contains("row-lock"), "{error}");
}
