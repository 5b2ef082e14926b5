//! SASL's DIGEST-MD5 (RFC 2831), with neither signing nor encryption.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::Fault;

const REALM: &str = "default";

/// What the two proofs of one exchange are made from.
pub(crate) struct Exchange<'a> {
    pub(crate) user: &'a str,
    pub(crate) password: &'a str,
    pub(crate) uri: &'a str,
    pub(crate) challenge: Challenge,
    pub(crate) client_nonce: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Challenge {
    realm: String,
    nonce: String,
}

pub(crate) fn random() -> io::Result<[u8; 16]> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}

impl Challenge {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { realm: REALM.to_owned(), nonce: BASE64_STANDARD.encode(random()?) })
    }

    pub(crate) fn text(&self) -> String {
        let [realm, nonce] = [&self.realm, &self.nonce].map(|it| quoted(it));
        format!("realm={realm},nonce={nonce},qop=\"auth\",charset=utf-8,algorithm=md5-sess")
    }

    /// If a response is right: the token's identifier, and the server's last words.
    pub(crate) fn judge(
        self,
        response: &[u8],
        password_of: impl FnOnce(&[u8]) -> Vec<u8>,
    ) -> Option<(Vec<u8>, String)> {
        let [user, uri, client_nonce, proof] =
            ["username", "digest-uri", "cnonce", "response"].map(|name| field(response, name));
        let identifier = BASE64_STANDARD.decode(user.as_ref()?).ok()?;
        let exchange = Exchange {
            user: &user?,
            password: &BASE64_STANDARD.encode(password_of(&identifier)),
            uri: &uri?,
            challenge: self,
            client_nonce: &client_nonce?,
        };
        // A nonce gets one guess, so the time that this takes tells nothing.
        let is_right = proof? == exchange.proof("AUTHENTICATE");
        is_right.then(|| (identifier, format!("rspauth={}", exchange.proof(""))))
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Fault> {
        let [realm, nonce, qualities] = ["realm", "nonce", "qop"].map(|name| field(bytes, name));
        if qualities.is_some_and(|list| list.split(',').all(|quality| quality.trim() != "auth")) {
            return Err(Fault::Protected);
        }
        let nonce = nonce.ok_or(Fault::Garbled("its challenge has no nonce"))?;
        Ok(Self { realm: realm.unwrap_or_default(), nonce })
    }
}

impl Exchange<'_> {
    pub(crate) fn response(&self) -> String {
        let Challenge { realm, nonce } = &self.challenge;
        let [user, realm, nonce, client_nonce, uri] =
            [self.user, realm, nonce, self.client_nonce, self.uri].map(quoted);
        let proof = self.proof("AUTHENTICATE");
        format!(
            "charset=utf-8,username={user},realm={realm},nonce={nonce},nc=00000001,\
             cnonce={client_nonce},digest-uri={uri},response={proof},qop=auth"
        )
    }

    /// Whether the server's last words show that it has the password too.
    pub(crate) fn is_confirmed_by(&self, bytes: &[u8]) -> bool {
        field(bytes, "rspauth").is_some_and(|proof| proof == self.proof(""))
    }

    fn proof(&self, method: &str) -> String {
        let Self { user, password, uri, challenge: Challenge { realm, nonce }, client_nonce } =
            self;
        let secret = md5::compute(format!("{user}:{realm}:{password}"));
        let session = [&secret[..], format!(":{nonce}:{client_nonce}").as_bytes()].concat();
        let (session, target) = (md5::compute(session), md5::compute(format!("{method}:{uri}")));
        let whole = format!("{session:x}:{nonce}:00000001:{client_nonce}:auth:{target:x}");
        format!("{:x}", md5::compute(whole))
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

/// The first value for `wanted` in a list such as `a=1,b="2,3"`.
fn field(list: &[u8], wanted: &str) -> Option<String> {
    let mut rest = str::from_utf8(list).ok()?;
    loop {
        let (name, after) = rest.split_once('=')?;
        let mut chars = after.trim_start().chars();
        let (mut value, mut is_quoted) = (String::new(), false);
        while let Some(c) = chars.next() {
            match c {
                '"' => is_quoted = !is_quoted,
                '\\' if is_quoted => value.push(chars.next()?),
                ',' if !is_quoted => break,
                _ => value.push(c),
            }
        }
        if name.trim().eq_ignore_ascii_case(wanted) {
            return (!is_quoted).then_some(value);
        }
        rest = chars.as_str();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The IMAP example in section 4 of the RFC.
    #[test]
    fn gives_the_proofs_of_the_rfc() {
        let challenge = br#"realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",
            algorithm=md5-sess,charset=utf-8"#;
        let exchange = Exchange {
            user: "chris",
            password: "secret",
            uri: "imap/elwood.innosoft.com",
            challenge: Challenge::parse(challenge).unwrap(),
            client_nonce: "OA6MHXh6VqTrRk",
        };
        assert_eq!(
            exchange.response(),
            "charset=utf-8,username=\"chris\",realm=\"elwood.innosoft.com\",\
             nonce=\"OA6MG9tEQGm2hh\",nc=00000001,cnonce=\"OA6MHXh6VqTrRk\",\
             digest-uri=\"imap/elwood.innosoft.com\",\
             response=d388dad90d4bbd760a152321f2143af7,qop=auth"
        );
        assert!(exchange.is_confirmed_by(b"rspauth=ea40f60335c427b5527b84dbabcdfffd"));
        assert!(!exchange.is_confirmed_by(b"rspauth=d388dad90d4bbd760a152321f2143af7"));
        assert!(!exchange.is_confirmed_by(b""));
    }

    #[test]
    fn reads_quotes_and_lists() {
        let challenge = Challenge::parse(br#"qop="auth-conf, auth", Nonce="a=,\"b",x=1"#).unwrap();
        assert_eq!(challenge, Challenge { realm: String::new(), nonce: "a=,\"b".to_owned() });
        assert_eq!(quoted(&challenge.nonce), r#""a=,\"b""#);
    }

    #[test]
    fn refuses_a_challenge_that_it_cannot_meet() {
        assert!(matches!(Challenge::parse(br#"nonce="n",qop="auth-int""#), Err(Fault::Protected)));
        for broken in [&b""[..], b"realm=r", br#"nonce="open"#, br#"nonce="\"#, b"nonce=\xff"] {
            assert!(matches!(Challenge::parse(broken), Err(Fault::Garbled(_))));
        }
    }
}
