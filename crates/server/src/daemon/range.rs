//! Sharing out the tokens of the event loop.

use mio::Token;

const SIZE: usize = 1 << 28;

/// The tokens of one kind of connection. The local agent's are above all of these.
#[derive(Clone, Copy)]
pub(super) struct Range(pub(super) usize);

impl Range {
    /// It wraps around.
    pub(super) fn token(self, number: u64) -> Token {
        Token(self.0 * SIZE + number as usize % SIZE)
    }

    pub(super) fn has(self, token: Token) -> bool {
        token.0 / SIZE == self.0
    }

    pub(super) fn offset(self, token: Token) -> usize {
        token.0 - self.0 * SIZE
    }

    /// The last number up to `latest` that has this token.
    pub(super) fn number(self, token: Token, latest: u64) -> u64 {
        latest.wrapping_sub((self.token(latest).0.wrapping_sub(token.0) % SIZE) as u64)
    }
}
