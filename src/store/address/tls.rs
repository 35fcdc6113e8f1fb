//! `sslmode` and the certificates, with the meanings that psql gives them.

use std::sync::Arc;

use anyhow::Context;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::{
    Certificate, TbsCertificate,
    der::{Decode, Encode},
    ext::pkix::SubjectAltName,
};

use super::{files, options::Options};

/// Whether to ask for TLS at first, what to try if that is turned down, and how to speak it.
pub fn choose(
    options: &mut Options,
) -> anyhow::Result<(SslMode, Option<SslMode>, MakeRustlsConnect)> {
    let authority = options.take("sslrootcert");
    let default = if authority.as_deref() == Some("system") { "verify-full" } else { "prefer" };
    let mode = options.take("sslmode").map_or(default.into(), |mode| mode.to_lowercase());
    let (first, second, checks_issuer) = match mode.as_str() {
        "disable" => (SslMode::Disable, None, false),
        "allow" => (SslMode::Disable, Some(SslMode::Require), false),
        "prefer" => (SslMode::Prefer, Some(SslMode::Disable), false),
        "require" => (SslMode::Require, None, authority.is_some()),
        "verify-ca" | "verify-full" => (SslMode::Require, None, true),
        _ => anyhow::bail!(
            "sslmode must be disable, allow, prefer, require, verify-ca or verify-full"
        ),
    };

    #[allow(deprecated, reason = "the other clients use ring too, and it needs no CMake")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = Verifier {
        trusted: checks_issuer.then(|| Trusted::load(authority)).transpose()?,
        checks_name: mode == "verify-full",
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let certificate =
        options.take("sslcert").or_else(|| files::in_home(".postgresql/postgresql.crt"));
    let key = options.take("sslkey").or_else(|| files::in_home(".postgresql/postgresql.key"));
    let mut config = match certificate.filter(|_| mode != "disable") {
        None => builder.with_no_client_auth(),
        Some(certificate) => {
            let key = pem(&key.context("sslcert needs sslkey")?).context("sslkey")?;
            let key = PrivateKeyDer::from_pem_slice(&key)
                .context("sslkey must be a PEM key with no passphrase")?;
            let identity = CertifiedKey::new(
                certificates(&certificate).context("sslcert")?,
                provider.key_provider.load_private_key(key).context("sslkey")?,
            );
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((first, second, MakeRustlsConnect::new(config)))
}

/// A file's name, or the PEM text itself.
fn pem(source: &str) -> anyhow::Result<Vec<u8>> {
    match source.contains("-----BEGIN") {
        true => Ok(source.into()),
        false => std::fs::read(source).with_context(|| format!("cannot read {source}")),
    }
}

fn certificates(source: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(&pem(source)?).collect::<Result<Vec<_>, _>>()?;
    anyhow::ensure!(!found.is_empty(), "it holds no PEM certificate");
    Ok(found)
}

#[derive(Debug)]
struct Trusted {
    certificates: Vec<CertificateDer<'static>>,
    authorities: RootCertStore,
}

impl Trusted {
    fn load(source: Option<String>) -> anyhow::Result<Self> {
        let certificates = match source.or_else(|| files::in_home(".postgresql/root.crt")) {
            Some(source) if source != "system" => certificates(&source).context("sslrootcert")?,
            _ => rustls_native_certs::load_native_certs().certs,
        };
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(certificates.iter().cloned());
        Ok(Self { certificates, authorities })
    }
}

/// rustls's own verifier refuses what Postgres's manual and Citus make: X.509 version 1, a
/// certificate that is its own authority, and a host that is named only in the subject.
#[derive(Debug)]
struct Verifier {
    /// `None` takes any certificate.
    trusted: Option<Trusted>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

fn contents(certificate: &CertificateDer) -> Result<TbsCertificate, CertificateError> {
    let parsed = Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?;
    Ok(parsed.tbs_certificate)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        host: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trusted) = &self.trusted else {
            return Ok(ServerCertVerified::assertion());
        };
        let contents = contents(certificate)?;
        let parsed = ParsedCertificate::try_from(certificate).map_err(|error| {
            Error::General(format!(
                "{error}: reissue the server's certificate as X.509 version 3, with a subjectAltName"
            ))
        });
        if trusted.certificates.iter().any(|trusted| trusted == certificate) {
            let [from, to] = [contents.validity.not_before, contents.validity.not_after]
                .map(|time| time.to_unix_duration().as_secs());
            if !(from..=to).contains(&now.as_secs()) {
                return Err(CertificateError::Expired.into());
            }
        } else {
            let (parsed, all) = (parsed.as_ref().map_err(Error::clone)?, self.algorithms.all);
            let authorities = &trusted.authorities;
            verify_server_cert_signed_by_trust_anchor(parsed, authorities, chain, now, all)?;
        }
        if self.checks_name {
            let subject = format!("CN={}", host.to_str());
            let is_host = |part: String| part.eq_ignore_ascii_case(&subject);
            if !matches!(contents.get::<SubjectAltName>(), Ok(None)) {
                verify_server_name(&parsed?, host)?;
            } else if !contents.subject.0.iter().map(ToString::to_string).any(is_host) {
                return Err(CertificateError::NotValidForName.into());
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    // The server must hold its certificate's key in every mode: channel binding rests on that.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = contents(certificate)?.subject_public_key_info.subject_public_key;
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let verified = schemes.flat_map(|(_, algorithms)| algorithms.iter()).any(|algorithm| {
            algorithm.verify_signature(key.raw_bytes(), message, signed.signature()).is_ok()
        });
        verified
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = contents(certificate)?.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
