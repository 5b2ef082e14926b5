use proptest::prelude::*;

use super::*;
use crate::credentials;

fn known() -> Session {
    Session { stage: Stage::Known(Ticket::User(1)), ..Session::default() }
}

/// A byte at a time, and as far as it takes them.
fn questions(session: &mut Session, key: &Key, bytes: &[u8]) -> Vec<Question> {
    let heard = bytes.iter().filter_map(|&byte| {
        assert!(session.room() > 0);
        session.hear(&[byte]);
        session.poll(key)
    });
    heard.collect()
}

fn refusal(mut session: Session, bytes: &[u8]) -> String {
    assert!(questions(&mut session, &Key::random().unwrap(), bytes).is_empty());
    assert!(session.is_over());
    String::from_utf8_lossy(&session.output).into_owned()
}

fn frame(call_id: i32) -> Outgoing {
    Outgoing::default().with(&RequestHeader { call_id, ..RequestHeader::default() })
}

fn bytes(opening: &[u8], frame: Outgoing) -> Vec<u8> {
    let mut bytes = opening.to_vec();
    frame.append_to(&mut bytes);
    bytes
}

#[test]
fn nothing_is_asked_without_a_token() {
    let call = || frame(0).with(&Method::default());
    let initiate =
        frame(SASL_CALL).with(&Sasl { state: SaslState::Initiate.into(), ..Sasl::default() });
    for (bytes, words) in [
        (bytes(b"hrpc\x09\0\0", call()), "needs a token"),
        (bytes(b"hrpc\x09\0\xdf", call()), "needs a token"),
        (bytes(b"hrpc\x09\0\xdf", initiate), "out of order"),
        (b"hrpc\x07\0\xdf".into(), "version 9"),
        (b"GET /ws/v1/cluster?user.name=root HTTP/1.1\r\n\r\n".into(), "401 Unauthorized"),
        (b"\x16\x03\x01\x02\0\x01\0".into(), "neither Hadoop RPC nor HTTP"),
    ] {
        assert!(refusal(Session::default(), &bytes).contains(words), "{words}");
    }
}

#[test]
fn a_size_is_refused_before_its_bytes_have_come() {
    assert!(
        refusal(Session::default(), b"hrpc\x09\0\xdf\0\0\x40\x01").contains("at most 16384 bytes")
    );
    assert!(refusal(known(), b"\xff\xff\xff\xff").contains("at most 4194304 bytes"));
    let endless = [b"GET /", &[b'a'; LARGEST_UNKNOWN][..]].concat();
    let mut session = Session::default();
    session.hear(&endless);
    assert!(refusal(session, b" ").contains("431"));
}

#[test]
fn a_refused_call_leaves_the_connection_open() {
    let (mut session, key) = (known(), Key::random().unwrap());
    let sent = bytes(&bytes(&[], frame(PING_CALL)), frame(7).with(&Method::default()));
    assert_eq!(questions(&mut session, &key, &sent).len(), 1);
    session.answer(Err(Exception::Unsupported("that".to_owned())));
    let header: ResponseHeader = Incoming::read(&session.output[..]).unwrap().take().unwrap();
    assert_eq!((header.call_id, header.status, session.is_over()), (7, 1, false));
}

#[test]
fn a_page_takes_only_a_token_of_this_servers() {
    let key = Key::random().unwrap();
    let token = credentials::to_text(&key.token(Ticket::User(3)));
    let request = format!("GET /a?b HTTP/1.1\r\n{}: {token}\r\n\r\n", TOKEN_HEADER.to_lowercase());
    let asked = questions(&mut Session::default(), &key, request.as_bytes());
    assert!(
        matches!(&asked[..], [Question { ticket: Ticket::User(3), subject: Subject::Page(path) }] if path == "/a?b")
    );
    assert!(refusal(Session::default(), request.as_bytes()).contains("does not know the token"));
}

proptest! {
    #[test]
    fn no_bytes_get_a_stranger_in(frames: Vec<Vec<u8>>, is_sasl: bool) {
        let negotiate = frame(SASL_CALL).with(&Sasl { state: SaslState::Negotiate.into(), ..Sasl::default() });
        let all = frames.into_iter().fold(bytes(b"hrpc\x09\0\xdf", negotiate), |sent, token| {
            let answer = Sasl { state: SaslState::Initiate.into(), token: Some(token.clone()), ways: Vec::new() };
            bytes(&sent, if is_sasl { frame(SASL_CALL).with(&answer) } else { Outgoing::default().with_encoded(&token) })
        });
        let mut session = Session::default();
        prop_assert!(questions(&mut session, &Key::random().unwrap(), &all).is_empty());
        prop_assert_eq!(session.ticket(), None);
    }
}
