//! Secrets that give themselves away, whatever they are called.

use std::ops::Range;

/// How the tokens of Hugging Face, OpenAI, GitHub, GitLab, Slack, AWS, Google, NVIDIA, W&B and PyPI start, and a JWT.
const PREFIXES: &str =
    "hf_ sk- sk_ ghp_ gho_ ghs_ ghu_ github_pat_ glpat- xox AKIA ASIA AIza nvapi- wandb_v1_ pypi- eyJ";

/// Whether the text has a long run of letters and digits that is no word. Model names such as `hf_DistilBert` do not.
pub fn looks_random(text: &str) -> bool {
    const RUN_CHARACTERS: usize = 12;
    const CAPITALS_OR_DIGITS: usize = 4;
    text.split(|character: char| !character.is_ascii_alphanumeric()).any(|run| {
        run.len() >= RUN_CHARACTERS
            && run.bytes().filter(|byte| !byte.is_ascii_lowercase()).count() >= CAPITALS_OR_DIGITS
    })
}

/// Where `part`, which is a slice of `text`, lies in it.
pub fn range_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr() as usize - text.as_ptr() as usize;
    start..start + part.len()
}

/// The tokens of well-known services.
pub fn tokens_in(text: &str) -> impl Iterator<Item = Range<usize>> {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric() && !"_-.".contains(character));
    let is_token = |word: &&str| PREFIXES.split(' ').any(|prefix| word.starts_with(prefix)) && looks_random(word);
    words.filter(is_token).map(|token| range_in(text, token))
}

/// The password in `scheme://user:password@host`, or a token that stands in for the user.
pub fn url_passwords_in(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.split("://").skip(1).filter_map(|rest| {
        let url = rest.split(|character: char| character.is_whitespace() || "\"'".contains(character)).next()?;
        // People do not escape the `@` and `/` in their passwords.
        let (credentials, _) = url.rsplit_once('@')?;
        let secret = match credentials.split_once(':') {
            Some((user, password)) => {
                let is_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
                (!is_port && !user.contains('/') && !password.starts_with('{')).then_some(password)?
            }
            None => (!credentials.contains('/') && looks_random(credentials)).then_some(credentials)?,
        };
        Some(range_in(text, secret))
    })
}
