//! What must hold for any input to a parser. `scripts/fuzz.sh` searches for inputs that break it, and
//! `cargo test` replays `seeds/`, which has the starting inputs and those that once broke it.
#![cfg_attr(fuzzing, no_main)]

mod checks;
#[path = "../tests/it/transform/structure.rs"]
mod structure;

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    static CHECK: std::sync::LazyLock<fn(&[u8])> = std::sync::LazyLock::new(|| {
        let parser = std::env::var("FUZZ_PARSER").unwrap();
        checks::ALL.iter().find(|(name, _)| *name == parser).unwrap().1
    });
    CHECK(input);
});

#[cfg(not(fuzzing))]
#[cfg_attr(test, test)]
fn main() {
    for (parser, check) in checks::ALL {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(parser);
        for seed in folder.read_dir().unwrap() {
            let seed = seed.unwrap().path();
            println!("{}", seed.display());
            check(&std::fs::read(seed).unwrap());
        }
    }
}
