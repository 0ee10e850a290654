//! Every figure in `docs/performance.md`: `cargo bench`, or `cargo bench -- SECTION…` for some of them.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod lab;
mod large;
mod mock;
mod screen;
mod workloads;

fn main() {
    let sections: [(&str, fn()); 10] = [
        ("peers", workloads::peers),
        ("langgraph", workloads::langgraph),
        ("scale", workloads::scale),
        ("protocols", workloads::protocols),
        ("disk", workloads::disk),
        ("tap", workloads::tap),
        ("large", large::recording),
        ("runs", large::many_runs),
        ("screen", screen::in_a_terminal),
        ("frames", screen::frames),
    ];
    let asked: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, section) in
        sections.into_iter().filter(|(name, _)| asked.is_empty() || asked.iter().any(|asked| asked == name))
    {
        println!("\n== {name}");
        section();
    }
}
