//! A route states who may call it by taking one of these. They run before the body is read.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    extract::{ConnectInfo, FromRequestParts},
    http::{HeaderMap, StatusCode, header, request::Parts},
};
use penstock_protocol::api::{CSRF_HEADER, Role};

use super::{Error, Result};
use crate::{
    access::Caller,
    db::audit::Actor,
    server::{Core, now_ms},
};

/// Browsers share cookies between the ports of a host, so each server adds its id to this.
pub const COOKIE_PREFIX: &str = "penstock_";

macro_rules! permit {
    ($($name:ident: $($role:ident)|+;)+) => {$(
        pub struct $name(#[allow(dead_code, reason = "many routes only check")] pub Arc<Caller>);

        impl<S: AsRef<Core> + Sync> FromRequestParts<S> for $name {
            type Rejection = Error;

            async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
                require(identify(parts, state.as_ref())?, &[$(Role::$role),+]).map(Self)
            }
        }
    )+};
}

permit! {
    Admin: Admin;
    Editor: Editor | Admin;
    Viewer: Viewer | Editor | Admin;
    Agent: Agent | Editor | Admin;
}

pub struct Proxy(pub Arc<Caller>);

impl<S: AsRef<Core> + Sync> FromRequestParts<S> for Proxy {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        identify(parts, state.as_ref())
            .and_then(|caller| require(caller, &[Role::Proxy, Role::Admin]))
            .map(Self)
            .inspect_err(|error| log_refused_proxy(state.as_ref(), peer(parts), error))
    }
}

pub fn log_refused_proxy(core: &Core, from: IpAddr, error: &Error) {
    // The detail may quote what the caller sent, and must stay one short line.
    let reason = format_args!("from {from}: {:.300}", error.detail().escape_debug().to_string());
    core.refused_proxies.warn("refused a proxy's call", &reason);
}

impl Caller {
    pub fn acting(&self) -> Actor<'_> {
        Actor { name: &self.token.name, now_ms: now_ms() }
    }
}

/// None if the request has neither a token nor a live session.
pub fn identify(parts: &Parts, core: &Core) -> Result<Option<Arc<Caller>>> {
    let authorization = parts.headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
    // Another scheme is not ours: a proxy in front may be asking for a password of its own.
    if let Some((scheme, token)) = authorization.and_then(|value| value.split_once(' '))
        && scheme.eq_ignore_ascii_case("bearer")
    {
        return Ok(Some(core.access.by_token(token.trim(), peer(parts), now_ms())?));
    }
    Ok(sessions(&parts.headers).find_map(|secret| core.access.by_session(secret, now_ms())))
}

pub fn require(caller: Option<Arc<Caller>>, roles: &[Role]) -> Result<Arc<Caller>> {
    let missing = || Error::new(StatusCode::UNAUTHORIZED, "send `Authorization: Bearer TOKEN`");
    let caller = caller.ok_or_else(missing)?;
    if roles.contains(&caller.token.role) {
        return Ok(caller);
    }
    let wanted: Vec<_> = roles.iter().map(Role::to_string).collect();
    let (role, wanted) = (caller.token.role, wanted.join(" or "));
    let detail = format!("this needs the role {wanted}, and the token's role is {role}");
    Err(Error::new(StatusCode::FORBIDDEN, detail))
}

/// The session cookies, unless another site could have had the browser send the request.
pub fn sessions(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lines =
        headers.get_all(header::COOKIE).iter().filter(|_| headers.contains_key(CSRF_HEADER));
    let cookies = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    cookies.filter_map(|cookie| {
        let ours = str::from_utf8(cookie).ok()?.trim().strip_prefix(COOKIE_PREFIX)?;
        ours.split_once('=').map(|(_, secret)| secret)
    })
}

pub fn peer(parts: &Parts) -> IpAddr {
    let connection = parts.extensions.get::<ConnectInfo<SocketAddr>>();
    connection.map_or(Ipv4Addr::UNSPECIFIED.into(), |connection| connection.ip())
}
