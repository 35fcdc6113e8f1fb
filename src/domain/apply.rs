//! The one function that decides every change. The rules that it calls are in `rules/`.

use super::{
    books::Books,
    change::Change,
    command::{Action, Answer, Command},
    event::Event,
    order::Status,
    rules::{configure, follow_up, offer, place},
    settings::Types,
};

#[derive(Debug)]
pub enum Write {
    Order(Change),
    /// The event with its new settings, and its types if they are new too.
    Settings(Box<Event>, Option<Types>),
    Deletion,
}

#[derive(Debug)]
pub struct Applied {
    /// To be committed in this order.
    pub writes: Vec<Write>,
    /// One for each command. They hold once the writes are committed.
    pub answers: Vec<Answer>,
}

/// Decides one event's commands as if they came one after the other, and brings the books up to date.
/// Tickets that several in a row set free are offered to the waiting list together.
pub fn apply<'a>(books: &mut Books, commands: impl IntoIterator<Item = &'a Command>) -> Applied {
    let commands = commands.into_iter();
    let size = commands.size_hint().0;
    let (mut writes, mut answers) = (Vec::with_capacity(size), Vec::with_capacity(size));
    // Whether a waiting order may have come to fit.
    let mut offers_are_due = false;
    for command in commands {
        if offers_are_due && could_jump_the_line(command) {
            writes.extend(offer::to_those_who_wait(books).into_iter().map(Write::Order));
            offers_are_due = false;
        }
        let (write, answer) = decide(books, command);
        match &write {
            Some(Write::Order(change)) => {
                books.record(change);
                offers_are_due |= change.tickets(Status::counts_toward_limit) < 0;
            }
            Some(Write::Settings(event, types)) => {
                configure::adopt(books, event, types.as_ref());
                offers_are_due = true;
            }
            Some(Write::Deletion) => books.line.clear(),
            None => {}
        }
        writes.extend(write);
        answers.push(match answer {
            // It may fit now that it asks for less, and then its buyer should hear so.
            Answer::Done(order) if offers_are_due && order.status == Status::Waiting => {
                writes.extend(offer::to_those_who_wait(books).into_iter().map(Write::Order));
                offers_are_due = false;
                Answer::Done(books.orders[&order.id].clone().into())
            }
            answer => answer,
        });
    }
    if offers_are_due {
        writes.extend(offer::to_those_who_wait(books).into_iter().map(Write::Order));
    }
    Applied { writes, answers }
}

/// The answer to a command that would change nothing in these books: a refusal, or a repeat.
pub fn answer_without_writing(books: &Books, command: &Command) -> Option<Answer> {
    let (write, answer) = decide(books, command);
    write.is_none().then_some(answer)
}

fn decide(books: &Books, command: &Command) -> (Option<Write>, Answer) {
    let decided =
        match command {
            Command::Place(request) => place::decide(books, request)
                .map(|(change, answer)| (change.map(Write::Order), answer)),
            Command::FollowUp { order_id, action } => follow_up::decide(books, *order_id, action)
                .map(|(change, answer)| (change.map(Write::Order), answer)),
            Command::Configure(change) => configure::decide(books, change).map(|event| {
                let write = Write::Settings(Box::new(event.clone()), change.types.clone());
                (Some(write), Answer::Configured(Box::new(event)))
            }),
            Command::Delete => configure::check_unused(&books.event)
                .map(|()| (Some(Write::Deletion), Answer::Deleted)),
        };
    decided.unwrap_or_else(|refusal| (None, Answer::Refused(refusal)))
}

/// Whether the command may take or withdraw tickets that a waiting order could use.
fn could_jump_the_line(command: &Command) -> bool {
    match command {
        Command::FollowUp { action, .. } => matches!(action, Action::Confirm { revive: true }),
        Command::Place(_) | Command::Configure(_) | Command::Delete => true,
    }
}
