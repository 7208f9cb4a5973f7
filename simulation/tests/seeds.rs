//! A quick, fixed set of seeds. The `simulate` binary runs any number.

use reaper_simulation::{Shape, Tally, run};

fn passes(shape: Shape, seeds: std::ops::Range<u64>) {
    let mut total = Tally::default();
    for seed in seeds {
        total += run(shape, seed, false).unwrap_or_else(|broken| panic!("{broken}"));
    }
    assert_eq!(total.missing(), [], "some cases never occurred:\n{total}");
}

#[test]
fn one_node_keeps_the_promises() {
    passes(Shape::Single, 0..600);
}

#[test]
fn a_cluster_keeps_the_promises() {
    passes(Shape::Cluster, 0..300);
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(
            run(Shape::Cluster, seed, false).unwrap(),
            run(Shape::Cluster, seed, false).unwrap()
        );
    }
}

/// In these, an app's log cannot be read for a moment, and then its deployment fails.
#[test]
fn a_passing_doubt_about_one_app_does_not_keep_up_the_app_that_it_needs() {
    for seed in [7179, 14104] {
        run(Shape::Single, seed, false).unwrap();
    }
}

#[test]
fn a_request_need_not_wait_for_a_needed_app_that_was_disabled_while_it_stopped() {
    run(Shape::Cluster, 51955, false).unwrap();
}
