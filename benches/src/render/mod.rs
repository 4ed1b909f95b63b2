//! Renders requests as log lines.

mod escape;
mod formats;
mod shapes;
mod template;

use std::io::{self, Write};

use formats::Layout;
pub use formats::{Format, Wrapper};
pub use shapes::Shape;
use shapes::ShapeRenderer;
pub use template::Field;
use template::Template;

use crate::request::Request;

impl Format {
    /// Whether the format logs `field`.
    pub fn carries(self, field: Field) -> bool {
        self.layout().compile_template().carries(field)
    }

    /// Whether the format has no header or enclosing array, which a [`Wrapper`] requires.
    pub fn can_be_wrapped(self) -> bool {
        self.layout().header.is_empty()
    }
}

impl Layout {
    fn compile_template(&self) -> Template {
        Template::new(self.line, self.escape, self.empty_value)
    }
}

enum Renderer {
    Template(Box<Template>),
    Shape(Box<ShapeRenderer>),
}

/// Writes one log, a request at a time.
pub struct LogWriter<W> {
    output: W,
    layout: Layout,
    renderer: Renderer,
    wrapper: Option<Template>,
    is_empty: bool,
    line: Vec<u8>,
    wrapped: Vec<u8>,
}

impl<W: Write> LogWriter<W> {
    pub fn new(format: Format, wrapper: Option<Wrapper>, output: W) -> io::Result<Self> {
        if wrapper.is_some() && !format.can_be_wrapped() {
            let message = format!("{format:?} has a header or an array, and cannot be wrapped");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let layout = format.layout();
        let renderer = Renderer::Template(Box::new(layout.compile_template()));
        Self::start(layout, renderer, wrapper, output)
    }

    pub fn with_shape(shape: Shape, wrapper: Option<Wrapper>, output: W) -> io::Result<Self> {
        let renderer = Renderer::Shape(Box::new(ShapeRenderer::new(shape)));
        Self::start(Layout::json(""), renderer, wrapper, output)
    }

    fn start(
        layout: Layout,
        renderer: Renderer,
        wrapper: Option<Wrapper>,
        mut output: W,
    ) -> io::Result<Self> {
        output.write_all(layout.header.as_bytes())?;
        Ok(Self {
            output,
            renderer,
            layout,
            wrapper: wrapper.map(|wrapper| wrapper.layout().compile_template()),
            is_empty: true,
            line: Vec::new(),
            wrapped: Vec::new(),
        })
    }

    pub fn write(&mut self, request: &Request) -> io::Result<()> {
        if !std::mem::take(&mut self.is_empty) {
            self.output.write_all(self.layout.separator.as_bytes())?;
        }
        self.line.clear();
        match &mut self.renderer {
            Renderer::Template(template) => template.write(request, &[], &mut self.line),
            Renderer::Shape(shape) => shape.write(request, &mut self.line),
        }
        let Some(wrapper) = &mut self.wrapper else {
            return self.output.write_all(&self.line);
        };
        self.wrapped.clear();
        for (index, line) in self.line.split(|&byte| byte == b'\n').enumerate() {
            self.wrapped.extend((index > 0).then_some(b'\n'));
            wrapper.write(request, line, &mut self.wrapped);
        }
        self.output.write_all(&self.wrapped)
    }

    fn write_all(mut self, requests: &[Request]) -> io::Result<W> {
        requests
            .iter()
            .try_for_each(|request| self.write(request))?;
        self.finish()
    }

    pub fn finish(mut self) -> io::Result<W> {
        // Without records there is no line to end, but an array still has to be closed.
        if !self.is_empty || self.layout.footer != self.layout.separator {
            self.output.write_all(self.layout.footer.as_bytes())?;
        }
        self.output.flush()?;
        Ok(self.output)
    }
}

/// Renders a whole log in memory.
///
/// # Panics
///
/// If a wrapper is given for a format that [cannot be wrapped](Format::can_be_wrapped).
pub fn render(format: Format, wrapper: Option<Wrapper>, requests: &[Request]) -> Vec<u8> {
    LogWriter::new(format, wrapper, Vec::new())
        .and_then(|log| log.write_all(requests))
        .expect("format supports the wrapper")
}

/// Renders a whole log with a production shape in memory.
pub fn render_shape(shape: Shape, wrapper: Option<Wrapper>, requests: &[Request]) -> Vec<u8> {
    LogWriter::with_shape(shape, wrapper, Vec::new())
        .and_then(|log| log.write_all(requests))
        .expect("writing to a Vec cannot fail")
}
