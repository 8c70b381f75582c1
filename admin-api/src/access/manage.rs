//! Changes to tokens and sessions. These block on the database.

use std::cmp::Reverse;

use penstock_engine::rules::check_name;
use penstock_protocol::api::{IssuedToken, NewToken, Role, Token};

use super::{Access, Caller, Session, hash, new_token, random_hex};
use crate::{
    db::{
        self, Db, DbError,
        audit::{self, Actor},
    },
    rulebook::FILE_AUTHOR,
    traffic::DAY,
};

pub const SESSION_MS: u64 = 7 * DAY;
const MAX_TOKENS: usize = 1_000;
const MAX_SESSIONS_A_TOKEN: usize = 100;

/// In the history and the audit trail these names mean the built-in tokens and the watched file.
const RESERVED: [&str; 3] = ["admin", "proxy", FILE_AUTHOR];

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("{message}")]
    Invalid { field: &'static str, message: String },
    #[error("the name {0} is taken; choose another")]
    Taken(String),
    #[error("there are {MAX_TOKENS} tokens already; revoke some")]
    TooMany,
    #[error("there is no token with this name")]
    Unknown,
    #[error("this token is built in; to replace it, change {0} and restart the server")]
    BuiltIn(String),
    #[error(transparent)]
    Storage(#[from] DbError),
}

impl Access {
    pub fn load(&self, db: &Db) -> Result<(), DbError> {
        for (hash, token) in db.read(db::access::tokens)? {
            self.insert(hash, token);
        }
        self.sessions.write().extend(db.read(db::access::sessions)?);
        Ok(())
    }

    pub fn create_token(
        &self,
        db: &Db,
        new: NewToken,
        by: Actor,
    ) -> Result<IssuedToken, TokenError> {
        let NewToken { name, role, group } = new;
        let invalid = |field| move |message| TokenError::Invalid { field, message };
        check_name(&name).map_err(invalid("name"))?;
        group.as_deref().map_or(Ok(()), check_name).map_err(invalid("group"))?;
        if group.is_some() && role != Role::Proxy {
            return Err(invalid("group")("only a proxy token can be tied to a group".to_owned()));
        }

        let _changing = self.changing.lock();
        let existing = self.tokens();
        let mut taken = existing.iter().map(|token| token.name.as_str()).chain(RESERVED);
        if taken.any(|taken| taken.eq_ignore_ascii_case(&name)) {
            return Err(TokenError::Taken(name));
        }
        if existing.len() >= MAX_TOKENS {
            return Err(TokenError::TooMany);
        }
        let (secret, created_by) = (new_token(), by.name.to_owned());
        let token = Token { name, role, group, created_ms: by.now_ms, created_by, built_in: false };
        db.write(|db| {
            db::access::add_token(db, &hash(&secret), &token)?;
            audit::record(db, by, "create_token", &describe(&token))
        })?;
        tracing::info!(by = by.name, name = token.name, %role, "created a token");
        self.insert(hash(&secret), token.clone());
        Ok(IssuedToken { token, secret })
    }

    pub fn revoke_token(&self, db: &Db, name: &str, by: Actor) -> Result<(), TokenError> {
        let _changing = self.changing.lock();
        let tokens = self.tokens.read().clone();
        let found =
            tokens.values().filter(|it| it.token.name == name).min_by_key(|it| it.token.built_in);
        let Caller { token, hash } = &**found.ok_or(TokenError::Unknown)?;
        if token.built_in {
            return Err(TokenError::BuiltIn(token.created_by.clone()));
        }
        db.write(|db| {
            db::access::remove_token(db, hash)?;
            audit::record(db, by, "revoke_token", &describe(token))
        })?;
        tracing::info!(by = by.name, name, "revoked a token");
        self.tokens.write().remove(hash);
        self.sessions.write().retain(|_, session| session.token != *hash);
        Ok(())
    }

    /// Returns the cookie's value. If the database cannot be written the session lasts only until
    /// the server stops: a full disk must not keep people from the dashboard that reports it.
    pub fn sign_in(&self, db: &Db, caller: &Caller, now_ms: u64) -> String {
        let _changing = self.changing.lock();
        let secret = random_hex::<32>();
        let session = Session { token: caller.hash, until_ms: now_ms + SESSION_MS };
        let mut sessions = self.sessions.write();
        let mut own: Vec<_> = sessions.iter().filter(|(_, it)| it.token == caller.hash).collect();
        own.sort_unstable_by_key(|(_, session)| Reverse(session.until_ms));
        let surplus: Vec<_> =
            own.iter().skip(MAX_SESSIONS_A_TOKEN - 1).map(|(hash, _)| **hash).collect();
        let ended: Vec<_> = sessions
            .extract_if(|hash, it| it.until_ms <= now_ms || surplus.contains(hash))
            .collect();
        sessions.insert(hash(&secret), session);
        drop(sessions);

        let _reported = db.write(|db| {
            db::access::add_session(db, &hash(&secret), &session)?;
            ended.iter().try_for_each(|(hash, _)| db::access::remove_session(db, hash))?;
            let by = Actor { name: &caller.token.name, now_ms };
            audit::record(db, by, "sign_in", &describe(&caller.token))
        });
        secret
    }

    pub fn sign_out(&self, db: &Db, secret: &str) -> Result<(), DbError> {
        let _changing = self.changing.lock();
        if self.sessions.write().remove(&hash(secret)).is_none() {
            return Ok(());
        }
        db.write(|db| db::access::remove_session(db, &hash(secret)))
    }
}

fn describe(Token { name, role, group, .. }: &Token) -> String {
    match group {
        Some(group) => format!("{name} ({role} for {group})"),
        None => format!("{name} ({role})"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_bounded_and_a_tokens_oldest_session_makes_way() {
        let folder = tempfile::tempdir().unwrap();
        let (db, access) =
            (Db::open(&folder.path().join("penstock.db")).unwrap(), Access::default());
        let create = |number: usize| {
            let new = NewToken { name: format!("t{number}"), role: Role::Viewer, group: None };
            access.create_token(&db, new, Actor { name: "admin", now_ms: 0 })
        };
        let first = create(0).unwrap();
        for number in 1..MAX_TOKENS {
            let name = format!("t{number}");
            access.insert(hash(&name), Token { name, ..first.token.clone() });
        }
        assert!(matches!(create(MAX_TOKENS), Err(TokenError::TooMany)));

        let caller = Caller { token: first.token, hash: hash(&first.secret) };
        let times = 0..=MAX_SESSIONS_A_TOKEN as u64;
        let cookies: Vec<_> = times.map(|now_ms| access.sign_in(&db, &caller, now_ms)).collect();
        let is_kept = |cookie: &String| access.sessions.read().contains_key(&hash(cookie));
        assert!(!is_kept(&cookies[0]) && cookies[1..].iter().all(is_kept));
        assert_eq!(db.read(db::access::sessions).unwrap().len(), MAX_SESSIONS_A_TOKEN);
    }
}
