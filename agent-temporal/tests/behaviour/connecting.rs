//! Servers that are missing or refuse us, TLS and keys.

use std::sync::Arc;

use agent_core::{StoreError, StoreErrorKind};
use agent_temporal::{Options, connect};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use crate::durable::suite::*;
use crate::server::{Queue, free_address};
use crate::support::*;

async fn refusal(options: Options) -> StoreError {
    let connecting = tokio::time::timeout(secs(15), connect(options));
    connecting.await.expect("it hangs").unwrap_err()
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

#[tokio::test]
async fn with_no_server_or_a_silent_one_connecting_says_so() {
    let (_silent, silent) = listen().await;
    for address in [free_address(), silent] {
        let error = refusal(Options::new(&address)).await;
        assert_eq!(error.kind(), StoreErrorKind::Unavailable);
        assert_has(error, &address);
    }
}

#[tokio::test]
async fn a_namespace_that_does_not_exist_is_named() {
    let error = refusal(Queue::new().options().namespace("prodution")).await;
    assert_has(error, "has no namespace \"prodution\"");
}

#[tokio::test]
async fn p11_a_key_is_sent_and_is_not_shown_even_if_the_server_echoes_it() {
    let ((listener, address), sent) = (listen().await, Log::default());
    let log = sent.clone();
    tokio::spawn(async move {
        let (socket, _) = listener.accept().await.unwrap();
        let mut connection = h2::server::handshake(socket).await.unwrap();
        while let Some(Ok((request, mut respond))) = connection.accept().await {
            let key = request.headers()["authorization"].to_str().unwrap();
            log.add(key);
            let refusal = http::Response::builder()
                .header("content-type", "application/grpc")
                .header("grpc-status", "16")
                .header("grpc-message", format!("unknown {key}"));
            let _ = respond.send_response(refusal.body(()).unwrap(), true);
        }
    });
    let options = Options::new(address).api_key("sk-hush").tls(false);
    let error = refusal(options.clone()).await;
    assert_eq!(sent.lines()[0], "Bearer sk-hush");
    assert_has(&error, "unknown Bearer ***");
    assert!(!format!("{error:?} {options:?}").contains("sk-hush"));
}

#[tokio::test]
async fn a_run_goes_through_tls_with_a_client_certificate_and_a_stranger_is_not_trusted() {
    let certify = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (server, client) = (certify(), certify());
    let mut clients = RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "the other provider needs CMake")]
    let ring = Arc::new(ring::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), ring.clone());
    let mut config = ServerConfig::builder_with_provider(ring)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![server.cert.der().clone()], server.signing_key.into())
        .unwrap();
    config.alpn_protocols = vec![b"h2".to_vec()];

    let ((listener, address), queue) = (listen().await, Queue::new());
    let (acceptor, behind) = (TlsAcceptor::from(Arc::new(config)), queue.address.clone());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (acceptor, behind) = (acceptor.clone(), behind.clone());
            tokio::spawn(async move {
                let mut outside = acceptor.accept(socket).await?;
                let mut inside = TcpStream::connect(behind).await?;
                tokio::io::copy_bidirectional(&mut outside, &mut inside).await
            });
        }
    });

    let anonymous = queue.options().address(address);
    let known = (anonymous.clone())
        .client_certificate(client.cert.pem(), client.signing_key.serialize_pem());
    refusal(anonymous.ca_certificate(server.cert.pem())).await;
    assert_has(refusal(known.clone()).await, "certificate");
    let store = connect(known.ca_certificate(server.cert.pem())).await;
    let desk = payer(&Log::default()).durable(&store.unwrap(), "desk");
    assert_eq!(done(start(&desk).await), "go|paid");
}
