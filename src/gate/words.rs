//! Lists the simple commands in a shell script, wherever they stand in it.

use anyhow::{Result, ensure};
use brush_parser::ast::{self, CommandPrefixOrSuffixItem as Item, CompoundCommand, IoFileRedirectKind, IoRedirect};
use brush_parser::word::{self, WordPiece, WordPieceWithSource};
use brush_parser::{Parser, ParserOptions};

/// The parser backtracks, so its time can double with each level of nesting.
const NESTING: usize = 12;

/// Its words have lost their quotes. An expansion stands as it was written.
#[derive(Debug, Default, PartialEq)]
pub struct Simple {
    pub words: Vec<String>,
    /// The files that its input is redirected from.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// What a here-document or here-string gives it.
    pub fed: Option<String>,
}

#[derive(Default)]
struct Lister {
    commands: Vec<Simple>,
    options: ParserOptions,
}

pub fn split(script: &str) -> Result<Vec<Simple>> {
    let mut lister = Lister::default();
    lister.script(script)?;
    Ok(lister.commands)
}

impl Lister {
    fn script(&mut self, script: &str) -> Result<()> {
        ensure!(depth(script) <= NESTING, "it is nested too deeply");
        let program = Parser::new(script.as_bytes(), &self.options).parse_program()?;
        self.lists(&program.complete_commands)
    }

    fn lists<'a>(&mut self, lists: impl IntoIterator<Item = &'a ast::CompoundList>) -> Result<()> {
        let pipelines = lists.into_iter().flat_map(|list| &list.0).flat_map(|item| item.0.iter());
        pipelines.flat_map(|(_, pipeline)| &pipeline.seq).try_for_each(|command| self.command(command))
    }

    fn command(&mut self, command: &ast::Command) -> Result<()> {
        let mut simple = Simple::default();
        let redirects = match command {
            ast::Command::Simple(command) => {
                command.prefix.iter().flat_map(|it| &it.0).try_for_each(|item| self.item(item, &mut simple))?;
                if let Some(name) = &command.word_or_name {
                    simple.words.push(self.word(name)?);
                }
                command.suffix.iter().flat_map(|it| &it.0).try_for_each(|item| self.item(item, &mut simple))?;
                &None
            }
            ast::Command::Compound(compound, redirects)
            | ast::Command::Function(ast::FunctionDefinition {
                body: ast::FunctionBody(compound, redirects), ..
            }) => {
                self.compound(compound)?;
                redirects
            }
            ast::Command::ExtendedTest(test, redirects) => {
                self.test(&test.expr)?;
                redirects
            }
        };
        redirects.iter().flat_map(|it| &it.0).try_for_each(|redirect| self.redirect(redirect, &mut simple))?;
        if simple != Simple::default() {
            self.commands.push(simple);
        }
        Ok(())
    }

    fn compound(&mut self, compound: &CompoundCommand) -> Result<()> {
        match compound {
            CompoundCommand::Arithmetic(_) => Ok(()),
            CompoundCommand::ArithmeticForClause(it) => self.lists([&it.body.list]),
            CompoundCommand::BraceGroup(it) => self.lists([&it.list]),
            CompoundCommand::Subshell(it) => self.lists([&it.list]),
            CompoundCommand::Coprocess(it) => self.command(&it.body),
            CompoundCommand::WhileClause(it) | CompoundCommand::UntilClause(it) => self.lists([&it.0, &it.1.list]),
            CompoundCommand::ForClause(it) => {
                it.values.iter().flatten().try_for_each(|value| self.word(value).map(drop))?;
                self.lists([&it.body.list])
            }
            CompoundCommand::CaseClause(it) => {
                self.word(&it.value)?;
                self.lists(it.cases.iter().flat_map(|case| &case.cmd))
            }
            CompoundCommand::IfClause(it) => {
                let others = it.elses.iter().flatten().flat_map(|other| other.condition.iter().chain([&other.body]));
                self.lists([&it.condition, &it.then].into_iter().chain(others))
            }
        }
    }

    fn test(&mut self, test: &ast::ExtendedTestExpr) -> Result<()> {
        use ast::ExtendedTestExpr::{And, BinaryTest, Not, Or, Parenthesized, UnaryTest};
        match test {
            And(left, right) | Or(left, right) => self.test(left).and_then(|()| self.test(right)),
            Not(inner) | Parenthesized(inner) => self.test(inner),
            UnaryTest(_, word) => self.word(word).map(drop),
            BinaryTest(_, left, right) => self.word(left).and_then(|_| self.word(right)).map(drop),
        }
    }

    fn item(&mut self, item: &Item, simple: &mut Simple) -> Result<()> {
        match item {
            Item::IoRedirect(redirect) => self.redirect(redirect, simple)?,
            Item::Word(word) | Item::AssignmentWord(_, word) => simple.words.push(self.word(word)?),
            Item::ProcessSubstitution(_, subshell) => self.lists([&subshell.list])?,
        }
        Ok(())
    }

    fn redirect(&mut self, redirect: &IoRedirect, simple: &mut Simple) -> Result<()> {
        use ast::IoFileRedirectTarget::{Filename, ProcessSubstitution};
        match redirect {
            IoRedirect::File(_, IoFileRedirectKind::Read, Filename(file)) => simple.inputs.push(self.word(file)?),
            IoRedirect::File(_, _, Filename(file)) | IoRedirect::OutputAndError(file, _) => {
                simple.outputs.push(self.word(file)?);
            }
            IoRedirect::File(_, _, ProcessSubstitution(_, subshell)) => self.lists([&subshell.list])?,
            IoRedirect::File(..) => {}
            IoRedirect::HereDocument(_, document) => simple.fed = Some(document.doc.value.clone()),
            IoRedirect::HereString(_, word) => simple.fed = Some(self.word(word)?),
        }
        Ok(())
    }

    fn word(&mut self, word: &ast::Word) -> Result<String> {
        let substituted = word.value.split_once("$(").and_then(|(_, rest)| rest.rsplit_once(')'));
        match (word::parse(&word.value, &self.options), substituted) {
            (Ok(pieces), _) => self.pieces(&pieces, &word.value),
            // Only the parser of scripts knows that a lone quote in a here-document is text.
            (Err(_), Some((script, _))) => self.script(script).map(|()| word.value.clone()),
            (Err(error), None) => Err(error.into()),
        }
    }

    fn pieces(&mut self, pieces: &[WordPieceWithSource], source: &str) -> Result<String> {
        let mut text = String::new();
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let written = source.get(*start_index..*end_index).unwrap_or_default();
            match piece {
                WordPiece::Text(it) | WordPiece::SingleQuotedText(it) | WordPiece::AnsiCQuotedText(it) => text += it,
                WordPiece::EscapeSequence(it) => text += it.strip_prefix('\\').unwrap_or(it),
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    text += &self.pieces(inner, source)?;
                }
                WordPiece::CommandSubstitution(script) | WordPiece::BackquotedCommandSubstitution(script) => {
                    self.script(script)?;
                    text += written;
                }
                _ => text += written,
            }
        }
        Ok(text)
    }
}

/// The most brackets that open on one line before any closes.
fn depth(script: &str) -> usize {
    let deepest = |line: &str| line.split([')', '}']).map(|part| part.matches(['(', '{']).count()).max();
    script.lines().filter_map(deepest).max().unwrap_or_default()
}
