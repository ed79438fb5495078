//! Masks tokens and passwords, since reports end up in CI logs, bug reports and committed baselines.
//!
//! A secret is told by the name that it is given ([`names`]), or by its own shape ([`shapes`]). Masking twice changes
//! nothing, so text from any release can be masked and then compared.

#![forbid(unsafe_code)]

mod assignments;
mod names;
mod shapes;

use assignments::Syntax;

const MASK: &str = "***";
/// Longer text is cut, which bounds the time that masking takes. No output shows as much of one line or argument.
const MAX_BYTES: usize = 16 << 10;

fn mask(text: &str, syntax: Syntax) -> String {
    let text = &text[..(0..=MAX_BYTES).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0)];
    let mut secrets = assignments::secrets_in(text, syntax);
    secrets.extend(shapes::tokens_in(text).chain(shapes::url_passwords_in(text)));
    secrets.sort_by_key(|secret| secret.start);
    let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
    for secret in secrets {
        if secret.start >= copied {
            masked += &text[copied..secret.start];
            masked += MASK;
        }
        copied = copied.max(secret.end);
    }
    masked + &text[copied..]
}

/// One line of source, in which only string literals can be secrets.
pub fn mask_source(line: &str) -> String {
    mask(line, Syntax::Source)
}

/// A program's arguments. One of them may be a whole script, as after `sh -c`.
pub fn mask_command(arguments: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let mut previous = String::new();
    let mask_argument = |argument: &str| {
        let flag = std::mem::replace(&mut previous, argument.into());
        let is_name = |name: &str| name.chars().all(names::is_name_character);
        if flag.starts_with('-') && is_name(&flag) && !argument.starts_with("--") && names::is_secret(&flag, argument) {
            return MASK.into();
        }
        if let Some(password) = assignments::login_password(&flag, argument) {
            return format!("{}{MASK}", &argument[..argument.len() - password.len()]);
        }
        // The shell has taken the quotes away, so the value runs to the argument's end, unless that is a script.
        match argument.split_once('=') {
            Some((name, value)) if flag != "-c" && is_name(name) && names::is_secret(name, value) => {
                format!("{name}={MASK}")
            }
            _ => mask(argument, Syntax::Command),
        }
    };
    let arguments: Vec<_> = arguments.into_iter().collect();
    arguments.iter().map(AsRef::as_ref).map(mask_argument).collect()
}

#[cfg(test)]
mod tests {
    use super::{mask_command, mask_source};

    /// Secrets stand between `«` and `»`, and a command's arguments between `|`.
    fn check(marked: &str, mask: impl Fn(&str) -> String) {
        let parts = || marked.split(['«', '»']);
        let expected: String = parts().enumerate().map(|(index, it)| if index % 2 == 1 { "***" } else { it }).collect();
        assert_eq!(mask(&parts().collect::<String>()), expected);
        assert_eq!(mask(&expected), expected);
    }

    #[test]
    fn commands() {
        for marked in [
            "serve|--api-key|«sk-x»|--hf_token=«abc»|--password|«two words é»|--port|80|--secretKey|«-x9»",
            "env|HF_TOKEN=«abc»|PGPASSWORD=«a b&c»|AWS_SECRET_ACCESS_KEY=«a/b»|DB_PASS=«hunter»|+wandb.api_key=«x»",
            "--db|postgres://me:«p@ss/w»@db/x|redis://:«pw»@db:6379|https://«0123456789abcdef0123»@host/repo",
            "https://host/a?x=1&token=«abc»&X-Amz-Signature=«12ab»&sig=«zz»#top|--dsn=host=db password=«pw» user=me",
            "sh|-c|HF_TOKEN=«abc» python a.py --api-key «def» --password '«g h»'; echo done",
            r#"--config|{"api_key": "«abc»", "lr": 1}|-H|Authorization: Bearer «abc»|-H|X-Api-Key: «abc»"#,
            "login|«hf_aBcDeFgHiJkLmNoPqRsTuVwXyZabcdefgh»|x/«sk-proj-Ab12Cd34Ef56Gh78»|«AKIAIOSFODNN7EXAMPLE»",
            "--wandb-key|«local»|--deploy-key|«3f9a0c1b77de»|--key|«plain»|--user|me:«pw»",
            "--max-tokens|512|--tokenizer|gpt2|--eos-token|</s>|--pad_token=pad|--token-file|t.txt|--tokens-per-step|9",
            "--use-auth-token|--lr|3e-4|--use_auth_token|True|--text-key|content|--pass|2|PWD=/work|--author|me",
            "--model|hf_DistilBert|hf_GPT2_large|ssh://git@host/a|http://host:80/pkg@v1|--bypass|all|-u|train.py",
            "--password-file|/run/pw|--max_token|4096|--loss-per-token=mean|--no-auth|train.py|--forward-pass|fused",
        ] {
            check(marked, |command| mask_command(command.split('|')).join("|"));
        }
    }

    #[test]
    fn source() {
        for marked in [
            r#"def load(token="«hf_x»"): return from_pretrained("gpt2", use_auth_token = '«a\'b»')"#,
            r#"os.environ["HF_TOKEN"] = "«abc»"; os.getenv("API_KEY", "«abc»"); password: str = b"«abc»""#,
            r#"connect("host=db password=«pw» user=me", headers={"Authorization": f"«Bearer abc»"})"#,
            r#"login("«hf_FAKEINSOURCE»"); load("s3://me:«pw»@bucket/a"); run(["x", "--api-key", "«abc»"])"#,
            r#"const char *secret = "«a cut lin»"#,
            "token = logits.argmax(-1); step(token=token, key=key, password=args.password)",
            r#"if token == "<eos>": x = batch["token"].cuda(); sort(key="loss"); hf_hub_download(pad_token="x")"#,
            r#"get(f"https://{user}:{password}@host?token={token}", "token", "label")"#,
        ] {
            check(marked, mask_source);
        }
    }
}
