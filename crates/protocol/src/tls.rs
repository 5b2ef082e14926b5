//! TLS with no authority: a server makes its own certificate, and each token names it.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustix::net::sockopt;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, Connection, DigitallySignedStruct, Error,
    ServerConfig, ServerConnection, SignatureScheme,
};
use serde::{Deserialize, Serialize};

use crate::Bytes;
use crate::token::Digest;

const NAME: &str = "allot";

/// A server's. Every token stops working if it is lost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    certificate: Bytes,
    key: Bytes,
}

#[derive(Clone, Debug)]
pub struct Acceptor(Arc<ServerConfig>);

#[derive(Debug)]
pub struct Stream {
    pub(crate) socket: TcpStream,
    session: Connection,
}

impl Identity {
    pub fn generate() -> io::Result<Self> {
        let made =
            rcgen::generate_simple_self_signed([NAME.to_owned()]).map_err(io::Error::other)?;
        let (certificate, key) = (made.cert.der().to_vec(), made.signing_key.serialize_der());
        Ok(Self { certificate: Bytes(certificate), key: Bytes(key) })
    }

    pub fn pin(&self) -> Digest {
        Digest::of(&self.certificate.0)
    }

    pub fn acceptor(&self) -> io::Result<Acceptor> {
        let key = PrivateKeyDer::Pkcs8(self.key.0.clone().into());
        let config = ServerConfig::builder_with_provider(provider().into())
            .with_protocol_versions(&[&TLS13])
            .and_then(|builder| {
                let chain = vec![self.certificate.0.clone().into()];
                builder.with_no_client_auth().with_single_cert(chain, key)
            });
        let mut config = config.map_err(io::Error::other)?;
        config.send_tls13_tickets = 0;
        Ok(Acceptor(config.into()))
    }
}

/// Probes tell each side of a peer that has vanished, and keep routers from forgetting the connection.
fn tune(socket: &TcpStream) -> io::Result<()> {
    const PROBE_EVERY: Duration = Duration::from_secs(30);
    sockopt::set_socket_keepalive(socket, true)?;
    sockopt::set_tcp_keepidle(socket, PROBE_EVERY)?;
    sockopt::set_tcp_keepintvl(socket, PROBE_EVERY)?;
    sockopt::set_tcp_keepcnt(socket, 3)?;
    socket.set_nodelay(true)
}

impl Acceptor {
    /// The handshake happens as the stream is read.
    pub fn accept(&self, socket: TcpStream) -> io::Result<Stream> {
        tune(&socket)?;
        let session = ServerConnection::new(Arc::clone(&self.0)).map_err(io::Error::other)?;
        Ok(Stream { socket, session: session.into() })
    }
}

impl Stream {
    /// Blocks until the peer has shown that it has the certificate, so nothing is sent to another.
    pub(crate) fn connect(mut socket: TcpStream, pin: &Digest) -> io::Result<Self> {
        tune(&socket)?;
        let provider = provider();
        let verifier = Pinned(pin.clone(), provider.signature_verification_algorithms);
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[&TLS13])
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        let name = ServerName::try_from(NAME).map_err(io::Error::other)?;
        let mut session = ClientConnection::new(config.into(), name).map_err(io::Error::other)?;
        while session.is_handshaking() {
            session.complete_io(&mut socket)?;
        }
        Ok(Self { socket, session: session.into() })
    }

    /// An end that the peer did not announce is [`io::ErrorKind::UnexpectedEof`].
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.session.reader().read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                other => return other,
            }
            self.session.read_tls(&mut self.socket)?;
            let processed = self.session.process_new_packets();
            self.flush().ok();
            processed.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        match self.session.writer().write(bytes)? {
            0 => Err(io::ErrorKind::WouldBlock.into()),
            taken => Ok(taken),
        }
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        while self.session.wants_write() {
            match self.session.write_tls(&mut self.socket) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) fn announce_end(&mut self) {
        self.session.send_close_notify();
        self.flush().ok();
    }
}

#[expect(deprecated, reason = "the other provider needs more than a C compiler to build")]
pub fn provider() -> CryptoProvider {
    ring::default_provider()
}

/// Whether a handshake failed because the peer has another certificate.
pub(crate) fn is_stranger(error: &io::Error) -> bool {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref::<Error>());
    matches!(cause, Some(Error::InvalidCertificate(_)))
}

#[derive(Debug)]
struct Pinned(Digest, WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_pinned = Digest::of(certificate) == self.0;
        is_pinned.then(ServerCertVerified::assertion).ok_or(CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        _message: &[u8],
        _certificate: &CertificateDer<'_>,
        _signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(rustls::PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.1)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.supported_schemes()
    }
}
