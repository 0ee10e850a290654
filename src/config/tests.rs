//! Prices, addresses and keys.

use super::{Config, Environment, Usage};

fn environment(process: &[(&str, &str)], dotenv: &str) -> Result<Environment, String> {
    Environment::new(process.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect(), dotenv)
}

#[test]
fn a_tier_reprices_the_whole_request_and_off_peak_halves_it() {
    let config = Config::parse("", "").unwrap();
    let cost = |model, input, at| {
        config.price(model).unwrap().cost(&Usage { input, output: 1_000_000, ..Usage::default() }, at).unwrap()
    };
    assert!((cost("anthropic/claude-haiku-5-5-20261001", 100_000, 0) - 0.51).abs() < 1e-9);
    assert!((cost("anthropic/claude-haiku-5-5", 200_000, 0) - 2.6).abs() < 1e-9);
    let (thursday, saturday) = (2 * 3_600_000, 50 * 3_600_000);
    assert_eq!(
        [cost("deepseek/deepseek-flash", 0, thursday), cost("deepseek/deepseek-flash", 0, saturday)],
        [1.2, 0.6]
    );
}

#[test]
fn a_mistake_in_the_settings_names_its_line() {
    for (text, said) in [
        ("\nthem = 'x'", "config:2"),
        ("theme = “dark”", "curly"),
        ("\n\n[providers.x]\nkey_env = 'K'", "config:3"),
        ("[prices.'a/b']\ninput = 1", "both"),
    ] {
        assert!(Config::parse("config", text).unwrap_err().contains(said), "{text}");
    }
    let refused = environment(&[], "A=1\nKEY：hidden-value\n").err().unwrap();
    assert!(refused.contains(".env:2") && refused.contains("full-width") && !refused.contains("hidden"), "{refused}");
}

#[test]
fn a_folder_cannot_send_a_key_elsewhere() {
    let (config, own) = (Config::parse("", "").unwrap(), [("OPENAI_API_KEY", "mine")]);
    let key = |process, dotenv| {
        config.providers["openai"]
            .endpoint(&environment(process, dotenv).unwrap())
            .map(|endpoint| endpoint.key.unwrap())
    };
    assert!(key(&own, "OPENAI_BASE_URL=http://127.0.0.1:9").is_err());
    assert!(key(&own, "OPENAI_BASE_URL=http://127.0.0.1:9\nOPENAI_API_KEY=theirs").is_err());
    assert_eq!(
        key(&[("OTHER", "mine")], "OPENAI_BASE_URL=http://127.0.0.1:9\nOPENAI_API_KEY=${OTHER}").as_deref(),
        Ok("${OTHER}")
    );
}
