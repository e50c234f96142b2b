//! One TLS configuration for the process. Its roots are read at the first handshake.

use std::sync::{Arc, LazyLock, OnceLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// The TLS configuration of every client. Clones share its verifier and its session cache.
pub fn config() -> Result<ClientConfig, Error> {
    static CONFIG: LazyLock<Result<ClientConfig, Error>> = LazyLock::new(|| {
        let crypto = crypto();
        let verifier = Arc::new(LazyVerifier { crypto: crypto.clone(), roots: OnceLock::new() });
        let mut config = ClientConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    });
    CONFIG.clone()
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but aws-lc is a large C build"
)]
fn crypto() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// The platform's verifier, built on first use: reading the roots takes up to 30 ms, which a
/// process that only speaks plain HTTP to a local model should not pay.
#[derive(Debug)]
struct LazyVerifier {
    crypto: Arc<CryptoProvider>,
    roots: OnceLock<Result<Arc<dyn ServerCertVerifier>, Error>>,
}

impl LazyVerifier {
    /// The system's roots, which include a company's own. A bare container has none, and gets Mozilla's.
    fn load(&self) -> Result<Arc<dyn ServerCertVerifier>, Error> {
        match rustls_platform_verifier::Verifier::new(self.crypto.clone()) {
            Ok(verifier) => Ok(Arc::new(verifier)),
            Err(error) => {
                tracing::debug!(%error, "no system certificates; using the built-in roots");
                let roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
                let verifier =
                    WebPkiServerVerifier::builder_with_provider(roots.into(), self.crypto.clone());
                Ok(verifier.build().map_err(|error| Error::General(error.to_string()))?)
            }
        }
    }
}

impl ServerCertVerifier for LazyVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verifier = self.roots.get_or_init(|| self.load()).clone()?;
        verifier.verify_server_cert(end_entity, intermediates, server_name, ocsp_response, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        dss: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, cert, dss, &self.crypto.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        dss: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, cert, dss, &self.crypto.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.crypto.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roots_are_read_by_the_first_certificate_which_is_really_checked() {
        let crypto = crypto();
        let verifier = LazyVerifier { crypto, roots: OnceLock::new() };
        assert!(!verifier.supported_verify_schemes().is_empty());
        assert!(verifier.roots.get().is_none());

        let name = ServerName::try_from("example.com").unwrap();
        let junk = CertificateDer::from(vec![0x30, 0]);
        let checked = verifier.verify_server_cert(&junk, &[], &name, &[], UnixTime::now());
        assert!(matches!(checked, Err(Error::InvalidCertificate(_))));
        assert!(verifier.roots.get().is_some_and(Result::is_ok));
    }
}
