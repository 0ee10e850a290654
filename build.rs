//! The binary embeds these folders, and cargo cannot see that by itself.

fn main() {
    for folder in ["swarms", "themes", "recordings"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
