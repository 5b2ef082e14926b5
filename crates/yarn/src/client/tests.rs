use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{self, JoinHandle};

use prost::Message;

use super::*;
use crate::frame::{Incoming, Outgoing};
use crate::messages::rpc::{Context, Method, RequestHeader, ResponseHeader, Sasl, SaslState, Way};
use crate::messages::{ApplicationId, Empty, GetNewApplication, NewApplication, Token};

/// The server's end of one connection.
struct Peer(TcpStream);

impl Peer {
    fn greeting(&mut self) -> [u8; 7] {
        let mut bytes = [0; 7];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// With its call's id.
    fn hear<M: Message + Default>(&mut self) -> (i32, M) {
        let mut frame = Incoming::read(&self.0).unwrap();
        (frame.take::<RequestHeader>().unwrap().call_id, frame.take().unwrap())
    }

    /// The id of the first call from a user.
    fn first_call(&mut self) -> i32 {
        assert_eq!(&self.greeting(), b"hrpc\x09\0\0");
        let (id, context) = self.hear::<Context>();
        assert_eq!((id, context.user.unwrap().name.as_str()), (-3, "ann"));
        let (id, method) = self.hear::<Method>();
        assert_eq!(
            (method.name.as_str(), method.protocol),
            ("getNewApplication", context.protocol)
        );
        id
    }

    fn say(&mut self, header: &ResponseHeader, body: &impl Message) {
        let mut bytes = Vec::new();
        Outgoing::default().with(header).with(body).append_to(&mut bytes);
        self.0.write_all(&bytes).unwrap();
    }

    fn reply(&mut self, id: i32, body: &impl Message) {
        self.say(&ResponseHeader { call_id: id.cast_unsigned(), ..Default::default() }, body);
    }

    fn grant(&mut self, number: i32) {
        let (call, id) = (self.first_call(), ApplicationId { number, cluster_timestamp: 1 });
        self.reply(call, &NewApplication { id, ..Default::default() });
    }

    fn throw(&mut self, exception: &str, message: &str) {
        let (exception, message) = (exception.to_owned(), message.to_owned());
        let call_id = self.first_call().cast_unsigned();
        self.say(
            &ResponseHeader { call_id, status: 1, exception, message, detail: None },
            &Empty {},
        );
    }
}

/// Takes one connection for each part.
fn server(parts: &[fn(&mut Peer)]) -> (String, JoinHandle<()>) {
    let (listener, parts) = (TcpListener::bind("127.0.0.1:0").unwrap(), parts.to_vec());
    let address = listener.local_addr().unwrap().to_string();
    let play = move |part: fn(&mut Peer)| part(&mut Peer(listener.accept().unwrap().0));
    (address, thread::spawn(move || parts.into_iter().for_each(play)))
}

fn ann() -> Identity {
    Identity::User("ann".to_owned())
}

fn number(client: &mut Client) -> i32 {
    client.call(&GetNewApplication {}).unwrap().id.number
}

fn fault(identity: Identity, patience: Duration, part: fn(&mut Peer)) -> Fault {
    let (address, thread) = server(&[part]);
    let mut client = Client { patience, ..Client::new(vec![address.clone()], identity) };
    let error = client.call(&GetNewApplication {}).unwrap_err();
    thread.join().unwrap();
    assert_eq!(error.address, address);
    error.fault
}

#[test]
fn leaves_a_standby_and_outlives_an_idle_connection() {
    let standby = server(&[|peer| peer.throw("org.apache.hadoop.ipc.StandbyException", "")]);
    let active = server(&[|peer| peer.grant(1), |peer| peer.grant(2)]);
    let mut client = Client::new(vec![standby.0, active.0], ann());
    assert_eq!([number(&mut client), number(&mut client)], [1, 2]);
    standby.1.join().and(active.1.join()).unwrap();
}

#[test]
fn an_exception_loses_its_package_and_its_stack() {
    let thrown = fault(ann(), PATIENCE, |peer| peer.throw("a.b.C$Bad", "No\nway.\n\tat a.b.C.d()"));
    assert_eq!(thrown.exception("Bad"), Some("No way."));
}

#[test]
fn tells_kerberos_from_the_wrong_port() {
    const REFUSAL: &str = "SIMPLE authentication is not enabled.  Available:";
    let secured = |peer: &mut Peer| peer.throw("", &format!("{REFUSAL}[TOKEN, KERBEROS]"));
    let scheduler = |peer: &mut Peer| peer.throw("", &format!("{REFUSAL}[TOKEN]"));
    assert!(matches!(fault(ann(), PATIENCE, secured), Fault::Kerberos));
    assert!(matches!(fault(ann(), PATIENCE, scheduler), Fault::NeedsToken));
}

#[test]
fn gives_up_on_a_silent_server() {
    let silent = |peer: &mut Peer| drop(io::copy(&mut peer.0, &mut io::sink()));
    assert!(matches!(fault(ann(), Duration::from_millis(200), silent), Fault::Late));
}

#[test]
fn refuses_the_reply_to_another_call() {
    let confused = |peer: &mut Peer| {
        let id = peer.first_call();
        peer.reply(id + 1, &Empty {});
    };
    assert!(matches!(fault(ann(), PATIENCE, confused), Fault::Garbled(_)));
}

#[test]
fn a_server_must_prove_that_it_has_the_password() {
    let impostor = |peer: &mut Peer| {
        assert_eq!(&peer.greeting(), b"hrpc\x09\0\xdf");
        let (id, opening) = peer.hear::<Sasl>();
        assert_eq!((id, opening.state()), (-33, SaslState::Negotiate));
        let way = Way {
            method: "TOKEN".into(),
            mechanism: "DIGEST-MD5".into(),
            protocol: String::new(),
            server_id: "default".into(),
            challenge: Some(br#"realm="default",nonce="n",qop="auth""#.into()),
        };
        peer.reply(id, &Sasl { ways: vec![way], ..opening });

        let response = String::from_utf8(peer.hear::<Sasl>().1.token.unwrap()).unwrap();
        assert!(response.contains(r#"username="aWQ=""#) && response.contains(r#"uri="/default""#));
        peer.reply(id, &Sasl { token: Some(b"rspauth=0".into()), ..Sasl::default() });
    };
    let token = Token { identifier: b"id".into(), password: b"word".into(), ..Token::default() };
    assert!(matches!(fault(Identity::Token(token), PATIENCE, impostor), Fault::Impostor));
}
