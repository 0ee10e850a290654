//! What must hold for any swarm, any crash and any commands.

use proptest::prelude::*;
use swarm_tui::run::{Fault, FaultKind, Record, State};

use crate::support::request::Request;
use crate::support::sim::{Answer, Sim, fold};
use crate::support::{random, seeded};

fn model(seed: u64, failing: bool) -> impl FnMut(&Request) -> Answer {
    let mut rng = fastrand::Rng::with_seed(seed);
    move |request| match rng.usize(..10) {
        0 if failing => (
            rng.u64(..500),
            Err(Fault::new([FaultKind::Passing, FaultKind::RateLimit, FaultKind::Rejected][rng.usize(..3)], "planned")),
        ),
        _ => (rng.u64(1..3000), Ok(random::model(request))),
    }
}

/// No task asks again for what it has been given.
fn assert_no_call_is_repeated(state: &State) {
    let answered = state
        .calls
        .iter()
        .filter(|(_, call)| call.reply.is_some())
        .map(|(_, call)| (call.task, state.texts.get(call.body)));
    let mut seen = std::collections::HashSet::new();
    assert!(answered.into_iter().all(|call| seen.insert(call)));
}

fn assert_the_recording_is_the_run(sim: &Sim) {
    let read: Vec<Record> = sim.recording().lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut folded = fold(&sim.header, &read);
    folded.pass_time(sim.state().now.ms);
    assert!(folded == *sim.state());
    let bodies = folded.calls.iter().map(|(_, call)| folded.texts.get(call.body));
    assert!(bodies.zip(&sim.requests).all(|(recorded, sent)| *recorded == sent.raw));
}

fn random_command(rng: &mut fastrand::Rng, state: &State) -> String {
    let task = state.exact_path(*rng.choice(state.open.iter().collect::<Vec<_>>()).unwrap());
    let step = rng.choice(state.spec().steps.keys().collect::<Vec<_>>()).unwrap();
    let agent = rng.choice(["worker", "boss", "clerk", "chair"]).unwrap();
    let all = [
        "pause".to_owned(),
        "continue".to_owned(),
        "continue".to_owned(),
        "step".to_owned(),
        "next".to_owned(),
        "interrupt *".to_owned(),
        "retry *".to_owned(),
        "delete 1".to_owned(),
        "set start [1]".to_owned(),
        format!("pause {agent}"),
        format!("interrupt {task}"),
        format!("skip {task}"),
        format!("reply {task} by hand"),
        format!("reroute {step}"),
        format!("reroute {task}/end"),
        format!("prompt {task} again"),
        format!("prompt {step} anew"),
        format!("system {agent} I am {agent}, changed"),
        format!("model {agent} {}", rng.choice(["lab/big", "claude/any", "gpt/any"]).unwrap()),
        format!("assign {step} worker"),
        format!("send {agent} hello"),
        format!("drop {}", state.messages.len()),
        format!("forget {agent}"),
        format!("break {agent}"),
        format!("watch {step}"),
        format!("limit concurrency {}", rng.usize(1..4)),
    ];
    rng.choice(all).unwrap()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_swarm_gives_what_evaluating_it_in_order_gives(seed: u64) {
        let (text, expected) = random::generate(seed);
        let sim = Sim::new(&text, model(seed, false)).go();
        prop_assert_eq!(sim.result(), expected);
        assert_the_recording_is_the_run(&sim);
    }

    #[test]
    fn a_run_replays_offline_whatever_its_timing_was(seed: u64) {
        let (text, expected) = random::generate(seed);
        let mut again = Sim::new(&text, |_| unreachable!());
        again.engine.compare_with(Sim::new(&text, model(seed, false)).go().state().clone(), true);
        let again = again.go();
        prop_assert_eq!(again.result(), expected);
        assert_the_recording_is_the_run(&again);
    }

    #[test]
    fn any_commands_leave_requests_valid_and_the_recording_true(seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut sim = Sim::new(&random::generate(seed).0, model(seed, true)).begin();
        for _ in 0..40 {
            sim.wait(rng.u64(..1500));
            if !sim.state().is_finished() {
                let (events, line) = (sim.records.len(), random_command(&mut rng, sim.state()));
                prop_assert!(sim.command(&line).is_ok() || sim.records.len() == events, "{}", line);
            }
        }
        for round in 0..2000 {
            let mend = ["continue", "limit visits 99", if round % 2 == 0 { "retry *" } else { "skip *" }];
            if sim.state().is_finished() || mend.iter().filter(|line| sim.command(line).is_ok()).count() == 0 {
                break;
            }
            sim.settle();
        }
        prop_assert!(sim.state().is_finished(), "{}", sim.why());
        assert_no_call_is_repeated(sim.state());
        assert_the_recording_is_the_run(&sim);
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn a_run_cut_at_any_event_resumes_to_the_same_result(seed: u64) {
        let small = |seed| Some(random::generate(seed)).map(|(text, expected)| (Sim::new(&text, model(seed, false)).go(), expected));
        let (whole, expected) = (seed..).filter_map(small).find(|(whole, _)| whole.records.len() < 250).unwrap();
        for cut in 0..whole.records.len() {
            let resumed = Sim::from_events(whole.header.clone(), &whole.records[..cut], model(seed, false)).go();
            prop_assert_eq!(&resumed.result(), &expected, "cut at {}", cut);
            assert_no_call_is_repeated(resumed.state());
        }
    }
}
