//! TLS as libpq's `sslmode`, `sslrootcert`, `sslcert` and `sslkey` mean it.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::DatabaseError;

#[derive(Default)]
pub(crate) struct Tls {
    pub(crate) mode: Option<String>,
    pub(crate) roots: Option<String>,
    pub(crate) certificate: Option<String>,
    pub(crate) key: Option<String>,
}

impl Tls {
    fn mode(&self) -> &str {
        let default =
            if self.roots.as_deref() == Some("system") { "verify-full" } else { "prefer" };
        self.mode.as_deref().unwrap_or(default)
    }

    pub(crate) fn negotiation(&self) -> Result<SslMode, DatabaseError> {
        match self.mode() {
            "disable" => Ok(SslMode::Disable),
            "allow" | "prefer" => Ok(SslMode::Prefer),
            "require" | "verify-ca" | "verify-full" => Ok(SslMode::Require),
            _ => Err(DatabaseError::config(
                "`sslmode` in the database URL must be disable, allow, prefer, require, verify-ca \
                 or verify-full",
            )),
        }
    }

    pub(crate) fn connector(&self) -> Result<MakeRustlsConnect, DatabaseError> {
        let mut config = hermes_http::tls_config()
            .map_err(|error| DatabaseError::config(format!("TLS cannot be set up: {error}")))?;
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        config.resumption = Resumption::disabled();
        let crypto = config.crypto_provider().clone();
        let verifier = |roots| {
            let algorithms = crypto.signature_verification_algorithms;
            Arc::new(Verifier { roots, checks_name: self.mode() == "verify-full", algorithms })
        };
        match self.roots.as_deref() {
            // Anyone can get a certificate from a public authority, so its name is always checked.
            Some("system") => {}
            None if self.mode().starts_with("verify") => {}
            None => config.dangerous().set_certificate_verifier(verifier(None)),
            Some(file) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates("sslrootcert", file)?);
                config.dangerous().set_certificate_verifier(verifier(Some(roots)));
            }
        }
        match (&self.certificate, &self.key) {
            (None, None) => {}
            (Some(chain), Some(file)) => {
                let key = PrivateKeyDer::from_pem_file(file)
                    .map_err(|error| unusable("sslkey", file, error))?;
                let identity =
                    CertifiedKey::from_der(certificates("sslcert", chain)?, key, &crypto)
                        .map_err(|error| unusable("sslkey", file, error))?;
                config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
            }
            _ => return Err(DatabaseError::config("give both `sslcert` and `sslkey`, or neither")),
        }
        Ok(MakeRustlsConnect::new(config))
    }
}

fn unusable(setting: &str, file: &str, cause: impl std::fmt::Display) -> DatabaseError {
    DatabaseError::config(format!("`{setting}` must be a PEM file, and {file} is not: {cause}"))
}

fn certificates(setting: &str, file: &str) -> Result<Vec<CertificateDer<'static>>, DatabaseError> {
    let found =
        CertificateDer::pem_file_iter(file).and_then(|all| all.collect::<Result<Vec<_>, _>>());
    match found {
        Ok(found) if found.is_empty() => Err(unusable(setting, file, "it has no certificate")),
        found => found.map_err(|error| unusable(setting, file, error)),
    }
}

/// Without roots it accepts any certificate, as `prefer` and `require` do in libpq.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let (parsed, all) = (ParsedCertificate::try_from(end_entity)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)?;
            if self.checks_name {
                verify_server_name(&parsed, server_name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        dss: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, cert, dss, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        dss: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, cert, dss, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
