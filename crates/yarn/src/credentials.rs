//! Hadoop's token files, in the older of their two formats, which every release reads.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use crate::messages::Token;

const MAGIC: &[u8] = b"HDTS\0";

/// Both are by name.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    pub tokens: BTreeMap<Vec<u8>, Token>,
    pub secrets: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Credentials {
    /// Whatever follows the file is ignored, since Spark sends a whole buffer.
    pub fn parse(file: &[u8]) -> Option<Self> {
        let (mut rest, mut credentials) = (Reader(file.strip_prefix(MAGIC)?), Self::default());
        for _ in 0..rest.count()? {
            credentials.tokens.insert(rest.bytes()?, rest.token()?);
        }
        for _ in 0..rest.count()? {
            credentials.secrets.insert(rest.bytes()?, rest.bytes()?);
        }
        Some(credentials)
    }

    pub fn to_file(&self) -> Vec<u8> {
        let mut file = MAGIC.to_vec();
        put_count(&mut file, self.tokens.len());
        for (name, token) in &self.tokens {
            put_bytes(&mut file, name);
            put_token(&mut file, token);
        }
        put_count(&mut file, self.secrets.len());
        let both = self.secrets.iter().flat_map(|(name, secret)| [name, secret]);
        both.for_each(|bytes| put_bytes(&mut file, bytes));
        file
    }
}

/// As Hadoop puts a token in a URL or a header.
pub(crate) fn to_text(token: &Token) -> String {
    let mut bytes = Vec::new();
    put_token(&mut bytes, token);
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn from_text(text: &[u8]) -> Option<Token> {
    Reader(&BASE64_URL_SAFE_NO_PAD.decode(text.trim_ascii()).ok()?).token()
}

fn put_token(file: &mut Vec<u8>, Token { identifier, password, kind, service }: &Token) {
    let parts = [identifier, password, kind.as_bytes(), service.as_bytes()];
    parts.into_iter().for_each(|bytes| put_bytes(file, bytes));
}

fn put_bytes(file: &mut Vec<u8>, bytes: &[u8]) {
    put_count(file, bytes.len());
    file.extend(bytes);
}

/// Hadoop's own kind of varint: past 127, the first byte says how many follow.
fn put_count(file: &mut Vec<u8>, count: usize) {
    let bytes = count.to_be_bytes();
    let digits = &bytes[count.leading_zeros() as usize / 8..];
    match u8::try_from(count) {
        Ok(small @ ..128) => file.push(small),
        _ => file.extend([0x90 - digits.len() as u8].iter().chain(digits)),
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn count(&mut self) -> Option<usize> {
        match *self.0.split_off_first()? {
            small @ ..128 => Some(small.into()),
            first @ 0x8c..0x90 => {
                let digits = self.0.split_off(..usize::from(0x90 - first))?;
                Some(digits.iter().fold(0, |count, &digit| count << 8 | usize::from(digit)))
            }
            _ => None,
        }
    }

    fn bytes(&mut self) -> Option<Vec<u8>> {
        let length = self.count()?;
        self.0.split_off(..length).map(<[u8]>::to_vec)
    }

    fn token(&mut self) -> Option<Token> {
        let (identifier, password) = (self.bytes()?, self.bytes()?);
        let mut text = || String::from_utf8(self.bytes()?).ok();
        Some(Token { identifier, password, kind: text()?, service: text()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lays_out_tokens_and_secrets() {
        let token = Token {
            identifier: b"i".into(),
            password: b"pw".into(),
            kind: "K".into(),
            service: String::new(),
        };
        let credentials = Credentials {
            tokens: [(b"t".into(), token.clone())].into(),
            secrets: [(b"ab".into(), b"xyz".into())].into(),
        };
        let file = credentials.to_file();
        assert_eq!(file, b"HDTS\0\x01\x01t\x01i\x02pw\x01K\0\x01\x02ab\x03xyz");
        assert!(Credentials::parse(&[&file[..], &[0; 9]].concat()) == Some(credentials));
        assert!((0..file.len()).all(|end| Credentials::parse(&file[..end]).is_none()));
        assert_eq!(from_text(to_text(&token).as_bytes()), Some(token));
    }

    #[test]
    fn has_counts_as_hadoop_does() {
        for (count, expected) in
            [(0, &[0][..]), (127, &[127]), (128, &[0x8f, 128]), (300, &[0x8e, 1, 44])]
        {
            let mut file = Vec::new();
            put_count(&mut file, count);
            assert_eq!(file, expected);
            assert_eq!(Reader(expected).count(), Some(count));
        }
    }
}
