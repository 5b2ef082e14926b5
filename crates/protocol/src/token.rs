//! A token: all that another machine needs to reach a server and be let in.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::rand::SecureRandom;
use serde::{Deserialize, Serialize};

use crate::Bytes;

pub const VARIABLE: &str = "ALLOT_TOKEN";

const PREFIX: &str = "allot1_";
const BARE_PREFIX: &str = "allot_api_";
const SECRET_SIZE: usize = 24;
const DIGEST_SIZE: usize = 32;
/// So that a token which was cut short in copying is told from one that was revoked.
const CHECK_SIZE: usize = 3;

/// A server keeps only its digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(Bytes);

/// SHA-256.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(Bytes);

/// How a server is found, and told from any other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contact {
    /// Each is a host and a port. They are tried in turn.
    pub addresses: Vec<String>,
    /// Of its certificate.
    pub pin: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub contact: Contact,
    pub secret: Secret,
}

/// None of them repeats the text, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("it is not a token, which starts with {PREFIX}; `allot token create` prints one")]
    Foreign,
    #[error("the token is incomplete or mistyped; copy all of it")]
    Damaged,
    #[error("it was made with --api, and is only for HTTP")]
    Bare,
}

impl Secret {
    pub fn random() -> Self {
        let mut bytes = vec![0; SECRET_SIZE];
        ring::rand::SystemRandom::new().fill(&mut bytes).expect("Linux has getrandom");
        Self(Bytes(bytes))
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&self.0.0)
    }

    /// For the HTTP API, whose callers know where it is.
    pub fn to_text(&self) -> String {
        format!("{BARE_PREFIX}{}", BASE64.encode(&self.0.0))
    }

    /// A whole token will do too.
    pub fn from_text(text: &str) -> Option<Self> {
        match text.trim().strip_prefix(BARE_PREFIX) {
            Some(coded) => BASE64.decode(coded).ok().map(Bytes).map(Self),
            None => text.parse().ok().map(|token: Token| token.secret),
        }
    }
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Bytes(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().to_vec()))
    }

    pub fn long(&self) -> String {
        BASE64.encode(&self.0.0)
    }

    /// Twelve hexadecimal digits, for a name.
    pub fn short(&self) -> String {
        self.0.0.iter().take(6).map(|byte| format!("{byte:02x}")).collect()
    }
}

fn check(bytes: &[u8]) -> Vec<u8> {
    Digest::of(bytes).0.0[..CHECK_SIZE].to_vec()
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Contact { addresses, pin } = &self.contact;
        let body = [&self.secret.0.0, &pin.0.0, addresses.join(" ").as_bytes()].concat();
        write!(f, "{PREFIX}{}", BASE64.encode([check(&body), body].concat()))
    }
}

impl FromStr for Token {
    type Err = TokenError;

    fn from_str(text: &str) -> Result<Self, TokenError> {
        // A terminal or a mail may have wrapped it.
        let text: String = text.split_whitespace().collect();
        let coded = text.strip_prefix(PREFIX).ok_or(if text.starts_with(BARE_PREFIX) {
            TokenError::Bare
        } else {
            TokenError::Foreign
        })?;
        let read = || {
            let bytes = BASE64.decode(coded).ok()?;
            let (sum, body) = bytes.split_at_checked(CHECK_SIZE)?;
            let (secret, rest) =
                body.split_at_checked(SECRET_SIZE).filter(|_| sum == check(body))?;
            let (pin, addresses) = rest.split_at_checked(DIGEST_SIZE)?;
            let addresses = str::from_utf8(addresses).ok()?.split(' ').map(str::to_owned).collect();
            let contact = Contact { addresses, pin: Digest(Bytes(pin.into())) };
            Some(Self { contact, secret: Secret(Bytes(secret.into())) })
        };
        read().ok_or(TokenError::Damaged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_back_whole_or_not_at_all() {
        let addresses = vec!["[::1]:7466".into(), "head:7466".into()];
        let contact = Contact { addresses, pin: Digest::of(b"certificate") };
        let token = Token { contact, secret: Secret::random() };
        let text = token.to_string();
        assert_eq!(format!(" {}\r\n{}\n", &text[..40], &text[40..]).parse(), Ok(token));
        for end in PREFIX.len()..text.len() {
            assert_eq!(text[..end].parse::<Token>(), Err(TokenError::Damaged));
        }
        assert_eq!("hunter2".parse::<Token>(), Err(TokenError::Foreign));
    }
}
