//! As much HTTP as the ResourceManager's routes need: one GET for each connection.

use serde_json::json;

use super::{LARGEST_UNKNOWN, Question, Subject};
use crate::{Exception, Key, credentials};

pub(crate) const TOKEN_HEADER: &str = "Hadoop-YARN-RM-Delegation-Token";

pub(super) fn read(input: &[u8], key: &Key) -> Result<Option<Question>, Exception> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    let parsed =
        request.parse(input).or(Err(Exception::Garbled("it is neither Hadoop RPC nor HTTP")))?;
    if parsed.is_partial() {
        let has_room = input.len() < LARGEST_UNKNOWN;
        return if has_room { Ok(None) } else { Err(Exception::TooLarge(LARGEST_UNKNOWN)) };
    }
    let header = request.headers.iter().find(|it| it.name.eq_ignore_ascii_case(TOKEN_HEADER));
    let token = credentials::from_text(header.ok_or(Exception::NoToken)?.value);
    let ticket = token.and_then(|token| key.check(&token)).ok_or(Exception::UnknownToken)?;
    match (request.method.unwrap_or_default(), request.path.unwrap_or_default()) {
        ("GET", path) => Ok(Some(Question { ticket, subject: Subject::Page(path.to_owned()) })),
        (method, path) => Err(Exception::Unsupported(format!("{method} {path}"))),
    }
}

pub(super) fn error(exception: &Exception) -> Vec<u8> {
    let class = exception.class();
    let inner = json!({
        "exception": class.rsplit(['.', '$']).next(),
        "message": exception.to_string(),
        "javaClassName": class,
    });
    json!({ "RemoteException": inner }).to_string().into_bytes()
}

pub(super) fn response(status: &str, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: application/json;charset=utf-8\r\n\
         X-Content-Type-Options: nosniff\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}
