use std::collections::BTreeMap;

use axum::{Json, body::Bytes, extract::Query};
use reaper_core::{
    link::{Receipt, Update},
    store::Revision,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Answer, parse};
use crate::auth::Node;

#[derive(Serialize, ToSchema)]
pub struct Done {
    done: bool,
}

/// Report last accesses: app ids to epoch milliseconds (worker or super admin)
#[utoipa::path(put, path = "/cluster/access", request_body = BTreeMap<String, i64>, responses((status = OK, body = Done)))]
pub async fn access(Node(admin): Node, body: Bytes) -> Answer<Done> {
    admin.note_accesses(&parse::<BTreeMap<_, _>>(&body)?).await?;
    Ok(Json(Done { done: true }))
}

pub async fn report(Node(admin): Node, body: Bytes) -> Answer<Receipt> {
    Ok(Json(admin.report(&parse(&body)?).await?))
}

#[derive(Deserialize)]
pub struct Cursor {
    since: Revision,
}

pub async fn changes(Node(admin): Node, Query(cursor): Query<Cursor>) -> Answer<Update> {
    Ok(Json(admin.follow(cursor.since).await?))
}
