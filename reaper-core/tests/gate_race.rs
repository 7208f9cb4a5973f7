//! Every interleaving of admitting a request and closing its gate, on the real code.

use loom::{sync::atomic::AtomicU64, thread};

#[allow(dead_code, missing_docs, reason = "only the race is under test")]
#[path = "../src/node/stripe.rs"]
mod stripe;

use std::sync::Arc;

use stripe::{Passage, Stripe, Weight};

#[test]
fn a_request_that_is_admitted_is_seen_by_whoever_closes_the_gate() {
    loom::model(|| {
        let stripes = Arc::new([Stripe::new(false), Stripe::new(false)]);
        let request = |index: usize, finishes: bool| {
            let stripes = stripes.clone();
            thread::spawn(move || {
                let admitted = stripes[index].enter(Weight::Real) != Passage::Closed;
                if finishes || !admitted {
                    stripes[index].leave(Weight::Real);
                }
                admitted
            })
        };
        let requests = [request(0, true), request(1, false)];

        stripes.iter().for_each(|stripe| stripe.set_closed(true));
        let seen = stripes.each_ref().map(Stripe::tally);

        for (request, seen) in requests.into_iter().zip(seen) {
            assert!(!request.join().unwrap() || seen.has_real);
        }
        assert_eq!(stripes[0].tally().open, 0);
    });
}

#[test]
fn asking_for_a_visitor_never_reopens_a_gate() {
    loom::model(|| {
        let stripe = Arc::new(Stripe::new(false));
        let other = stripe.clone();
        let request = thread::spawn(move || other.enter(Weight::Real));
        stripe.set_closed(true);
        stripe.ask_next();
        request.join().unwrap();
        assert_eq!(stripe.enter(Weight::Real), Passage::Closed);
    });
}
