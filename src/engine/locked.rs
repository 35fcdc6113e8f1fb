//! One event's batch under its row lock: lock, read, apply, commit.
//!
//! It holds the lock across the network, so it is for what expectations cannot cover: settings, the
//! waiting list, reviving a hold, and seats that several instances are choosing at once.

use std::{collections::HashSet, time::Duration};

use uuid::Uuid;

use super::{
    cache::{Apart, Cache},
    pending::{Pending, Results},
};
use crate::{
    domain::{Action, Answer, Applied, Books, Change, Command, Expectation, Fault, Write, apply},
    store::{
        Db, Pool,
        books::{self, Asks},
        commit::{Commit, Manner},
        events, waitlist,
    },
};

/// As many as `boxoffice_lock_books` reads at a time.
const MAX_OVERDUE: usize = 1000;
const CHANGES_PER_CALL: usize = 1000;
const CONTENTION_LASTS: Duration = Duration::from_millis(250);
/// Books with more orders than this are decided on a thread of their own.
const LARGE: usize = 5000;

pub async fn run(cache: &Cache, pool: &Pool, manner: Manner, mut batch: Vec<Pending>) -> Results {
    // Settings come after the orders: buyers' tickets are counted only for the limit that there was.
    batch.sort_by_cached_key(|pending| match pending.command {
        Command::FollowUp { .. } => 0,
        Command::Place(_) => 1,
        Command::Configure(_) => 2,
        Command::Delete => 3,
    });
    let (event_id, mut results) = (batch[0].event_id, Results::default());
    let commands = batch.iter().map(|pending| pending.command.clone()).collect();
    match transact(cache, pool, manner, event_id, commands).await {
        Ok(answers) => {
            for (pending, answer) in batch.into_iter().zip(answers) {
                match answer {
                    Some(answer) => results.answered.push((pending, Ok(answer))),
                    None => results.lock_for(pending),
                }
            }
        }
        Err(fault) => {
            if !matches!(fault, Fault::Busy(_)) {
                cache.forget(event_id);
            }
            results = Results::failed(batch, &fault, true);
        }
    }
    results
}

/// An answer for each command, or `None` where more holds have to expire before it can be refused.
async fn transact(
    cache: &Cache,
    pool: &Pool,
    manner: Manner,
    event_id: Uuid,
    commands: Vec<Command>,
) -> Result<Vec<Option<Answer>>, Fault> {
    let db = &mut pool.get().await?;
    let books = read(cache, db, manner.wait, event_id, &commands).await?;

    let overdue = books.orders.values().filter(|order| order.is_overdue(books.now));
    let expire = |order_id| Command::FollowUp { order_id, action: Action::Expire };
    let expiries: Vec<Command> = overdue.map(|order| expire(order.id)).collect();
    let expired = expiries.len();
    let (mut books, Applied { writes, answers }) = decide(db, books, [expiries, commands]).await?;

    let configures = writes.iter().any(|write| matches!(write, Write::Settings(..)));
    let deletes = writes.iter().any(|write| matches!(write, Write::Deletion));
    let commits = write(cache, db, manner, &books, writes, !configures).await?;
    books.event.version += commits;
    if configures && !deletes {
        books.event = events::get(db, event_id).await?;
    }
    if db.in_transaction() {
        db.commit().await?;
    }
    events::confirm_commit(db, event_id).await?;
    cache.buyers.count_commits(event_id, commits);

    let finish = |answer| match answer {
        Answer::Refused(why) if expired >= MAX_OVERDUE && why.is_for_want_of_tickets() => None,
        Answer::Configured(_) => Some(Answer::Configured(Box::new(books.event.clone()))),
        answer => Some(answer),
    };
    let answers = answers.into_iter().skip(expired).map(finish).collect();
    match deletes {
        true => cache.forget(event_id),
        false => cache.remember(books.event, books.now, books.hall),
    }
    Ok(answers)
}

async fn read(
    cache: &Cache,
    db: &mut Db,
    wait: Duration,
    event_id: Uuid,
    commands: &[Command],
) -> Result<Books, Fault> {
    let mut asks = Asks::default();
    commands.iter().for_each(|command| asks.add(event_id, command));
    let last_seen = cache.event(event_id).map(|known| known.event.version);
    let mut books = books::lock(db, event_id, &asks, wait, cache.seat_map(event_id)).await?.books;
    if books.event.is_seated() && last_seen.is_some_and(|seen| seen != books.event.version) {
        cache.set_apart(event_id, Apart::Contended, CONTENTION_LASTS);
    }
    if let freed @ 1.. = could_come_free(&books, commands)
        && books.event.waiting > 0
    {
        waitlist::load(db, &mut books, freed).await?;
    }
    Ok(books)
}

/// At least as many tickets as these commands and the overdue holds can put on sale.
fn could_come_free(books: &Books, commands: &[Command]) -> i64 {
    let event = &books.event;
    let by_settings = commands.iter().map(|command| match command {
        Command::Configure(change) if change.affects_stock() => {
            change.capacity.map_or(event.capacity, |new| new.get()) - event.sold - event.held
        }
        _ => 0,
    });
    let live = books.orders.values().filter(|order| order.status.has_tickets());
    by_settings.max().unwrap_or(0).max(0) + live.map(|order| order.quantity).sum::<i64>()
}

async fn decide(
    db: &mut Db,
    mut books: Books,
    commands: [Vec<Command>; 2],
) -> Result<(Books, Applied), Fault> {
    let is_large = books.orders.len() > LARGE;
    let work = move || {
        let applied = apply(&mut books, commands.iter().flatten());
        (books, applied)
    };
    if !is_large {
        return Ok(work());
    }
    db.write("SET LOCAL idle_in_transaction_session_timeout = '30s'", &[]).await?;
    tokio::task::spawn_blocking(work).await.map_err(|error| Fault::Unavailable(error.to_string()))
}

/// Writes in order, and says how many calls of the commit that took. If it `may_commit`, a call that
/// comes last takes the COMMIT along, which frees the row a round trip sooner.
async fn write(
    cache: &Cache,
    db: &mut Db,
    manner: Manner,
    books: &Books,
    writes: Vec<Write>,
    may_commit: bool,
) -> Result<i64, Fault> {
    let event_id = books.event.id;
    let (mut writes, mut calls) = (writes.into_iter().peekable(), 0);
    loop {
        let (mut changes, mut orders) = (Vec::<Change>::new(), HashSet::new());
        while changes.len() < CHANGES_PER_CALL
            && let Some(Write::Order(change)) =
                writes.next_if(|it| matches!(it, Write::Order(it) if orders.insert(it.order.id)))
        {
            changes.push(change);
        }
        if !changes.is_empty() {
            cache.buyers.meet(event_id, &changes);
            let mut commit = Commit::under_lock(books.now);
            commit.add(event_id, &Expectation::default(), &changes);
            match may_commit && writes.peek().is_none() {
                true => commit.send_last(db, manner).await?,
                false => drop(commit.send(db, manner).await?),
            }
            calls += 1;
            continue;
        }
        match writes.next() {
            Some(Write::Settings(event, types)) => {
                events::configure(db, &event, types.as_ref()).await?
            }
            Some(Write::Deletion) => events::delete(db, event_id).await?,
            _ => return Ok(calls),
        }
    }
}
