//! Who is calling. Tokens and sessions are checked from memory, by their hashes.

mod manage;
mod throttle;

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use parking_lot::{Mutex, RwLock};
use penstock_protocol::api::{Role, Token};
use sha2::{Digest, Sha256};

pub use self::manage::{SESSION_MS, TokenError};
use self::throttle::Throttle;
use crate::traffic::HOUR;

/// A plain hash will do: the tokens that are stored are random, and far too long to guess.
pub type Hash = [u8; 32];

/// A token at least this long is taken to be random.
const UNGUESSABLE: usize = 32;
const LINK_MS: u64 = HOUR;

#[derive(Default)]
pub struct Access {
    tokens: RwLock<HashMap<Hash, Arc<Caller>>>,
    sessions: RwLock<HashMap<Hash, Session>>,
    /// The hash of the code in the printed link, and the token that it signs in as.
    link: Mutex<Option<(Hash, Session)>>,
    throttle: Mutex<Throttle>,
    /// Held while tokens or sessions change, so that memory and the database change in step.
    changing: Mutex<()>,
}

pub struct Caller {
    pub token: Token,
    hash: Hash,
}

#[derive(Clone, Copy)]
pub struct Session {
    pub token: Hash,
    pub until_ms: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Unknown,
    Throttled { wait_ms: u64 },
}

impl Access {
    /// Adds a token that is not stored. Its name is its role's.
    pub fn add_built_in(
        &self,
        role: Role,
        secret: &str,
        origin: &str,
        now_ms: u64,
    ) -> anyhow::Result<()> {
        let (name, created_by) = (role.to_string(), origin.to_owned());
        let token =
            Token { name, role, group: None, created_ms: now_ms, created_by, built_in: true };
        match self.insert(hash(secret), token) {
            Some(twin) => {
                anyhow::bail!("the {role} token must differ from the {} token", twin.token.name)
            }
            None => Ok(()),
        }
    }

    /// A code that signs one browser in as `token`, within the next hour.
    pub fn issue_link(&self, token: &str, now_ms: u64) -> String {
        let code = random_hex::<16>();
        let session = Session { token: hash(token), until_ms: now_ms + LINK_MS };
        *self.link.lock() = Some((hash(&code), session));
        code
    }

    /// An address that is guessing is refused short tokens even when it has the right one. Long
    /// tokens and proxies' always pass, so that nobody can be locked out by a neighbour.
    pub fn by_token(
        &self,
        secret: &str,
        from: IpAddr,
        now_ms: u64,
    ) -> Result<Arc<Caller>, Refusal> {
        let hash = hash(secret);
        let caller = self.tokens.read().get(&hash).cloned();
        let is_exempt =
            |caller: &Caller| secret.len() >= UNGUESSABLE || caller.token.role == Role::Proxy;
        match caller {
            Some(caller) if is_exempt(&caller) => Ok(caller),
            caller => {
                let mut throttle = self.throttle.lock();
                if let Some(wait_ms) = throttle.wait_ms(from, now_ms) {
                    return Err(Refusal::Throttled { wait_ms });
                }
                caller.ok_or_else(|| {
                    throttle.note_wrong(from, hash, now_ms);
                    Refusal::Unknown
                })
            }
        }
    }

    pub fn by_link(&self, code: &str, now_ms: u64) -> Option<Arc<Caller>> {
        let (_, session) = self.link.lock().take_if(|(link, _)| *link == hash(code))?;
        self.resume(session, now_ms)
    }

    pub fn by_session(&self, secret: &str, now_ms: u64) -> Option<Arc<Caller>> {
        let session = *self.sessions.read().get(&hash(secret))?;
        self.resume(session, now_ms)
    }

    /// Built-in ones first, then by name.
    pub fn tokens(&self) -> Vec<Token> {
        let mut all: Vec<_> = self.tokens.read().values().map(|it| it.token.clone()).collect();
        all.sort_by(|a, b| (!a.built_in, &a.name).cmp(&(!b.built_in, &b.name)));
        all
    }

    fn resume(&self, session: Session, now_ms: u64) -> Option<Arc<Caller>> {
        self.tokens.read().get(&session.token).filter(|_| session.until_ms > now_ms).cloned()
    }

    fn insert(&self, hash: Hash, token: Token) -> Option<Arc<Caller>> {
        self.tokens.write().insert(hash, Arc::new(Caller { token, hash }))
    }
}

/// The prefix lets a secret scanner recognise one.
pub fn new_token() -> String {
    format!("penstock_{}", random_hex::<24>())
}

/// `N` bytes from the operating system, as twice as many digits.
pub fn random_hex<const N: usize>() -> String {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

fn hash(secret: &str) -> Hash {
    Sha256::digest(secret).into()
}
