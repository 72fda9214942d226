//! Providers over TLS: certificate verification, HTTP/2 and `HTTPS_PROXY`.

use std::fs;
use std::sync::Arc;

use depute::adapters::scripted::Reply;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;

use crate::harness::{API_KEY, TestEnvironment, assert_contains, expect_string};

/// The header block of each `CONNECT` request, and the ALPN protocol of each TLS connection.
type ConnectionLog = Arc<Mutex<Vec<String>>>;

/// Terminates TLS and forwards the plaintext to the scripted provider.
///
/// The proxy also accepts `CONNECT`, and tunnels the connection to itself regardless of the target.
struct TlsProxy {
    port: u16,
    certificate_path: String,
    connection_log: ConnectionLog,
    _runtime: Runtime,
}

impl TlsProxy {
    /// Starts a proxy that has a self-signed certificate for `hostname` and offers `alpn_protocol`.
    fn new(env: &TestEnvironment, hostname: &str, alpn_protocol: &str) -> Self {
        let identity = rcgen::generate_simple_self_signed([hostname.to_owned()]).unwrap();
        let certificate_path = env.root.path().join("proxy.pem");
        fs::write(&certificate_path, identity.cert.pem()).unwrap();

        let private_key = identity.signing_key.serialize_der().try_into().unwrap();
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], private_key)
            .unwrap();
        config.alpn_protocols = vec![alpn_protocol.into()];
        let acceptor = TlsAcceptor::from(Arc::new(config));

        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();

        let upstream_address = env.provider.origin().replace("http://", "");
        let connection_log = ConnectionLog::default();
        let listener_log = connection_log.clone();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(forward_connection(
                    BufReader::new(client),
                    acceptor.clone(),
                    upstream_address.clone(),
                    listener_log.clone(),
                ));
            }
        });

        Self {
            port,
            certificate_path: certificate_path.into_string().unwrap(),
            connection_log,
            _runtime: runtime,
        }
    }
}

async fn forward_connection(
    mut client: BufReader<TcpStream>,
    acceptor: TlsAcceptor,
    upstream_address: String,
    connection_log: ConnectionLog,
) -> std::io::Result<()> {
    if client.fill_buf().await?.starts_with(b"CONNECT") {
        let mut headers = String::new();
        while client.read_line(&mut headers).await? > "\r\n".len() {}
        connection_log.lock().push(headers);
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }

    let mut client = acceptor.accept(client).await?;
    let (_, tls_connection) = client.get_ref();
    let protocol = String::from_utf8_lossy(tls_connection.alpn_protocol().unwrap_or_default());
    connection_log.lock().push(protocol.into_owned());

    let mut upstream = TcpStream::connect(upstream_address).await?;
    tokio::io::copy_bidirectional(&mut client, &mut upstream).await?;
    Ok(())
}

/// Runs `depute ask` with the provider at `origin` and with `variables` set. Returns the run.
fn run_ask(env: &TestEnvironment, origin: &str, variables: &[(&str, &str)]) -> Value {
    let config_path = env.root.path().join("https.toml");
    let config = env.read_config().replace(env.provider.origin(), origin);
    fs::write(&config_path, config).unwrap();

    let mut command = env.build_command(&["ask", "--json", "Go."]);
    command
        .env("DEPUTE_CONFIG", config_path)
        .envs(variables.iter().copied());
    env.run_command(&mut command).parse_json()["runs"][0].take()
}

#[test]
fn reply_streams_over_tls_with_http1_and_http2() {
    for protocol in ["h2", "http/1.1"] {
        let env = TestEnvironment::new(|_| Reply::text("Sent over TLS.").byte_at_a_time());
        let proxy = TlsProxy::new(&env, "localhost", protocol);
        let origin = format!("https://localhost:{}", proxy.port);

        let run = run_ask(&env, &origin, &[("SSL_CERT_FILE", &proxy.certificate_path)]);

        assert_eq!(run["summary"], "Sent over TLS.");
        assert_eq!(*proxy.connection_log.lock(), [protocol]);
        assert_eq!(env.provider.received()[0].key(), Some(API_KEY));
    }
}

#[test]
fn untrusted_or_mismatched_certificate_fails_before_api_key_is_sent() {
    for (hostname, is_trusted) in [("localhost", false), ("other.test", true)] {
        let env = TestEnvironment::new(|_| Reply::text("Received."));
        let proxy = TlsProxy::new(&env, hostname, "h2");
        let origin = format!("https://localhost:{}", proxy.port);
        let mut variables = Vec::new();
        if is_trusted {
            variables.push(("SSL_CERT_FILE", proxy.certificate_path.as_str()));
        }

        let run = run_ask(&env, &origin, &variables);

        let message = expect_string(&run["error"]["message"]);
        assert_contains(&message, &["certificate", "SSL_CERT_FILE"]);
        assert_eq!(env.provider.count(), 0);
        assert_eq!(
            run["usage"]["requests"], 1,
            "a certificate error should not be retried"
        );
    }
}

#[test]
fn https_proxy_tunnels_request_without_exposing_api_key() {
    let env = TestEnvironment::new(|_| Reply::text("Sent through the proxy."));
    let proxy = TlsProxy::new(&env, "acme.test", "h2");
    let proxy_url = format!("http://127.0.0.1:{}", proxy.port);
    let variables = [
        ("SSL_CERT_FILE", proxy.certificate_path.as_str()),
        ("HTTPS_PROXY", &proxy_url),
    ];

    let run = run_ask(&env, "https://acme.test", &variables);
    assert_eq!(run["summary"], "Sent through the proxy.");

    let headers = proxy.connection_log.lock()[0].clone();
    assert!(headers.starts_with("CONNECT acme.test:443"), "{headers}");
    assert!(!headers.contains(API_KEY), "{headers}");
}
