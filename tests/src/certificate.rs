//! Throwaway certificates, made by the `openssl` command.

use std::{fs, path::PathBuf, process::Command};

use tempfile::TempDir;

use crate::output_of;

/// Self-signed, so a peer trusts it by taking the certificate itself as its authority.
pub struct Certificate {
    folder: TempDir,
}

impl Certificate {
    /// For a server on this machine.
    pub fn localhost() -> Self {
        Self::new("localhost", "DNS:localhost,IP:127.0.0.1")
    }

    /// `alternative_names` as OpenSSL takes them, such as `URI:spiffe://example.org/web`.
    pub fn new(common_name: &str, alternative_names: &str) -> Self {
        let folder = TempDir::new().expect("a folder");
        output_of(
            Command::new("openssl")
                .args(["req", "-x509", "-nodes", "-days", "2", "-newkey", "ec"])
                .args(["-pkeyopt", "ec_paramgen_curve:P-256"])
                .args(["-keyout", "key.pem", "-out", "certificate.pem"])
                .args(["-subj", &format!("/CN={common_name}")])
                .args(["-addext", &format!("subjectAltName={alternative_names}")])
                .args(["-addext", "basicConstraints=critical,CA:FALSE"])
                .current_dir(&folder),
        );
        Self { folder }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("certificate.pem")
    }

    pub fn key_path(&self) -> PathBuf {
        self.folder.path().join("key.pem")
    }

    pub fn pem(&self) -> String {
        fs::read_to_string(self.path()).expect("the certificate")
    }

    pub fn key_pem(&self) -> String {
        fs::read_to_string(self.key_path()).expect("the key")
    }

    /// For `client_builder().tls_certs_only([..])`.
    pub fn root(&self) -> reqwest::Certificate {
        reqwest::Certificate::from_pem(self.pem().as_bytes()).expect("a certificate")
    }

    /// For `client_builder().identity(..)`.
    pub fn identity(&self) -> reqwest::Identity {
        reqwest::Identity::from_pem([self.pem(), self.key_pem()].concat().as_bytes())
            .expect("an identity")
    }
}
