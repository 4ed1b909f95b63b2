//! Reads one record by visiting its delimiters.
//!
//! It looks up the keys of the objects that can contain a field, and parses the values of those
//! fields. In all other values it checks only that brackets and braces are balanced.

use std::slice::Iter;

use fearless_simd::Simd;

use crate::field::Field;
use crate::json::key_cache::{KeyCache, Predecessor, Scope};
use crate::json::selector::FieldSelector;
use crate::json::syntax::{is_blank, parse_key, parse_scalar, unescape_name};
use crate::keys::{KeyMap, KeyNode, KeyPrefix};
use crate::record::Span;
use crate::rejection::Rejection;

/// The limit on nested objects and arrays, including the record.
const MAX_DEPTH: usize = 128;

/// A delimiter among the indexed ones.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    text: &'a [u8],
    /// The positions of the delimiters after the current one.
    pub remaining: Iter<'a, u32>,
    pub position: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn new(text: &'a [u8], position: usize, remaining: Iter<'a, u32>) -> Self {
        Self {
            text,
            remaining,
            position,
        }
    }

    /// Moves to the next delimiter, and returns its byte.
    #[inline(always)]
    fn advance(&mut self) -> Result<u8, Rejection> {
        let position = self.remaining.next().ok_or(Rejection::InvalidJson)?;
        self.position = *position as usize;
        Ok(self.text[self.position])
    }

    /// Like [`Self::advance`], but only white space may precede the next delimiter.
    #[inline(always)]
    fn advance_over_whitespace(&mut self) -> Result<u8, Rejection> {
        let start = self.position + 1;
        let delimiter = self.advance()?;
        match is_blank(self.text, start, self.position) {
            true => Ok(delimiter),
            false => Err(Rejection::InvalidJson),
        }
    }

    /// Moves from an opening bracket or brace to the matching closing one.
    #[inline(never)]
    fn skip_container(&mut self, outer_depth: usize) -> Result<(), Rejection> {
        let mut cursor = self.clone();
        cursor.traverse_container(outer_depth, |_| Ok(()))?;
        *self = cursor;
        Ok(())
    }

    /// Moves from an opening bracket or brace to the matching closing one, and passes each [`Item`]
    /// in between to `on_item`. `outer_depth` is the number of enclosing objects.
    #[inline(always)]
    fn traverse_container(
        &mut self,
        outer_depth: usize,
        mut on_item: impl FnMut(Item) -> Result<(), Rejection>,
    ) -> Result<(), Rejection> {
        let (mut depth, mut object_levels) = (1, u128::from(self.text[self.position] == b'{'));
        loop {
            let start = self.position + 1;
            let delimiter = self.advance()?;
            if delimiter != b',' && delimiter | 0x20 == b'{' {
                if outer_depth + depth >= MAX_DEPTH {
                    return Err(Rejection::NestingTooDeep);
                }
                depth += 1;
                object_levels = object_levels << 1 | u128::from(delimiter == b'{');
                continue;
            }
            on_item(Item {
                span: Span::new(start, self.position),
                is_last: delimiter != b',',
                depth,
                object_levels,
            })?;
            if delimiter != b',' {
                // Bit 5 distinguishes a brace from a bracket.
                if delimiter != b']' | (object_levels as u8 & 1) << 5 {
                    return Err(Rejection::InvalidJson);
                }
                (depth, object_levels) = (depth - 1, object_levels >> 1);
                if depth == 0 {
                    return Ok(());
                }
            }
        }
    }
}

/// The text before a comma or a closing delimiter: a scalar, or a member with a scalar value. It is
/// blank in an empty container and after a nested one.
struct Item {
    span: Span,
    /// The item ends its container.
    is_last: bool,
    /// The number of open containers, from the traversed one on.
    depth: usize,
    /// One bit per open container, set for an object. The innermost is bit 0.
    object_levels: u128,
}

impl Item {
    /// Whether the item is in an object that is an element of the traversed array.
    #[inline(always)]
    fn is_member_of_element(&self) -> bool {
        (self.depth, self.object_levels) == (2, 1)
    }
}

/// The state to restore at the end of a nested object.
pub(super) type OuterObject = (Scope, Predecessor);

pub(super) struct RecordReader<'a, S> {
    pub simd: S,
    pub map: &'a KeyMap,
    pub outer_objects: &'a mut Vec<OuterObject>,
    pub selector: FieldSelector<'a>,
}

impl<S: Simd> RecordReader<'_, S> {
    /// Returns `cursor` moved from the record's opening brace to its closing one, and passes the
    /// values of known keys to `self.selector`.
    ///
    /// Containers and uncommon cases are handled by functions that are not inlined, and that get a
    /// copy of the cursor. The loop then keeps its state in registers.
    #[inline(always)]
    pub fn read_record<'a>(
        &mut self,
        key_cache: &mut KeyCache,
        mut cursor: Cursor<'a>,
    ) -> Result<Cursor<'a>, Rejection> {
        let (simd, text) = (self.simd, cursor.text);
        let mut scope = Scope::new(self.map, KeyPrefix::default());
        let mut predecessor = Predecessor::RECORD_START;
        self.outer_objects.clear();
        loop {
            // The cursor is at the opening brace or at a comma of the object `scope`.
            self.read_predicted_members(key_cache, scope, &mut predecessor, &mut cursor);
            let member_start = cursor.position;
            let mut delimiter = cursor.advance()?;
            let key = key_cache.look_up_member(
                simd,
                (self.map, scope),
                &mut predecessor,
                text,
                member_start,
            );
            if let Some(key) = key {
                let (value_start, node) = (member_start + key.len as usize, &key.node);
                if delimiter == b',' || delimiter == b'}' {
                    self.selector.keys.has_detection_key |= node.binding.is_detection_key;
                    if let Some(field) = node.binding.field {
                        let value = Span::new(value_start, cursor.position);
                        (self.selector).consider_value(
                            (field, &node.binding),
                            value,
                            false,
                            text,
                        )?;
                    }
                    if delimiter == b',' {
                        continue;
                    }
                } else {
                    let depth = self.outer_objects.len() + 1;
                    if delimiter | 0x20 != b'{' || !is_blank(text, value_start, cursor.position) {
                        return Err(Rejection::InvalidJson);
                    } else if depth == MAX_DEPTH {
                        return Err(Rejection::NestingTooDeep);
                    } else if let (b'{', Some(prefix)) = (delimiter, node.children) {
                        self.outer_objects.push((scope, predecessor));
                        scope = Scope::new(self.map, prefix);
                        predecessor = predecessor.enter_object();
                        continue;
                    }
                    let (node, mut inner_cursor) = (*node, cursor.clone());
                    match node.children {
                        Some(_) => self.read_array(key_cache, &mut inner_cursor, &node, depth)?,
                        None => inner_cursor.skip_container(depth)?,
                    }
                    (cursor.remaining, cursor.position) =
                        (inner_cursor.remaining, inner_cursor.position);
                    delimiter = cursor.advance_over_whitespace()?;
                }
            } else if (text[member_start], delimiter) != (b'{', b'}')
                || !is_blank(text, member_start + 1, cursor.position)
            {
                return Err(Rejection::InvalidJson);
            }
            while delimiter != b',' {
                if delimiter != b'}' {
                    return Err(Rejection::InvalidJson);
                }
                let Some(outer_object) = self.outer_objects.pop() else {
                    return Ok(cursor);
                };
                (scope, predecessor) = outer_object;
                delimiter = cursor.advance_over_whitespace()?;
            }
        }
    }

    /// Reads members for as long as each has the predicted key, a plain scalar value, and a comma after
    /// it. Most members do, and this loop has no function call.
    #[inline(always)]
    fn read_predicted_members(
        &mut self,
        key_cache: &KeyCache,
        scope: Scope,
        predecessor: &mut Predecessor,
        cursor: &mut Cursor,
    ) {
        let text = cursor.text;
        while let Some(&end) = cursor.remaining.clone().next()
            && text.get(end as usize) == Some(&b',')
            && let Some((member, key)) =
                key_cache.predict_member(self.simd, scope, *predecessor, text, cursor.position)
        {
            let binding = &key.node.binding;
            self.selector.keys.has_detection_key |= binding.is_detection_key;
            if let Some(field) = binding.field {
                let value = cursor.position + key.len as usize..end as usize;
                if !self
                    .selector
                    .consider_plain_value((field, binding), value, text)
                {
                    return;
                }
            }
            cursor.remaining.next();
            (cursor.position, *predecessor) = (end as usize, member);
        }
    }

    /// Reads the array that is the value of the key `node`.
    #[inline(never)]
    fn read_array(
        &mut self,
        key_cache: &mut KeyCache,
        cursor: &mut Cursor,
        node: &KeyNode,
        outer_depth: usize,
    ) -> Result<(), Rejection> {
        let (text, binding) = (cursor.text, &node.binding);
        if let (true, Some(prefix)) = (binding.is_header_list, node.children) {
            let (simd, scope) = (self.simd, Scope::new(self.map, prefix));
            return simd.vectorize(
                #[inline(always)]
                || self.read_header_list(key_cache, cursor, scope, outer_depth),
            );
        }
        if let (Some(Field::CdnVerified), Some(prefix)) =
            (binding.field, &self.map.definition.bot_label_prefix)
        {
            return self.read_bot_labels(cursor, prefix, outer_depth);
        }
        let mut has_value = false;
        cursor.traverse_container(
            outer_depth,
            #[inline(always)]
            |Item {
                 span,
                 object_levels,
                 ..
             }| {
                // Objects in an array are subrequests, whose keys must not set the record's fields.
                if object_levels == 0 && !is_blank(text, span.start as usize, span.end as usize) {
                    self.selector.keys.has_detection_key |= binding.is_detection_key;
                    if let Some(field) = binding.field {
                        (self.selector).consider_value((field, binding), span, has_value, text)?;
                        has_value = true;
                    }
                }
                Ok(())
            },
        )
    }

    /// Reads an array of `{"name": ..., "value": ...}` objects, and looks up each name as a key of
    /// `scope`.
    #[inline(always)]
    fn read_header_list(
        &mut self,
        key_cache: &mut KeyCache,
        cursor: &mut Cursor,
        scope: Scope,
        outer_depth: usize,
    ) -> Result<(), Rejection> {
        let text = cursor.text;
        let (mut header_name, mut header_value) = (None, None);
        cursor.traverse_container(
            outer_depth,
            #[inline(always)]
            |item| {
                if !item.is_member_of_element() {
                    return Ok(());
                }
                match parse_header_member(text, item.span)? {
                    HeaderMember::Name(span) => header_name = Some(span),
                    HeaderMember::Value(span) => header_value = Some(span),
                    HeaderMember::Other => {}
                }
                if item.is_last
                    && let (Some(name), Some(value)) = (header_name.take(), header_value.take())
                    && let name = parse_scalar(text, name)?.span
                    && text[name.start as usize - 1] == b'"'
                {
                    let quoted_name = Span::new(name.start as usize - 1, name.end as usize + 1);
                    let binding = &key_cache
                        .look_up_name(self.simd, (self.map, scope), text, quoted_name)
                        .binding;
                    if let Some(field) = binding.field {
                        (self.selector).consider_value((field, binding), value, true, text)?;
                    }
                }
                Ok(())
            },
        )
    }

    /// Reads an array of `{"name": ...}` objects, and stores the labels that start with `prefix` as
    /// the CDN's verification.
    #[inline(always)]
    fn read_bot_labels(
        &mut self,
        cursor: &mut Cursor,
        prefix: &str,
        outer_depth: usize,
    ) -> Result<(), Rejection> {
        let text = cursor.text;
        cursor.traverse_container(
            outer_depth,
            #[inline(always)]
            |item| {
                if item.is_member_of_element()
                    && let HeaderMember::Name(span) = parse_header_member(text, item.span)?
                {
                    (self.selector).consider_bot_label(
                        prefix,
                        parse_scalar(text, span)?.span,
                        text,
                    );
                }
                Ok(())
            },
        )
    }
}

/// A member of a header or label object, with the text after its colon.
enum HeaderMember {
    Name(Span),
    Value(Span),
    Other,
}

#[inline(always)]
fn parse_header_member(text: &[u8], member: Span) -> Result<HeaderMember, Rejection> {
    const NAME_KEY: &[u8] = br#""name":"#;
    const VALUE_KEY: &[u8] = br#""value":"#;
    match &text[member.range()] {
        bytes if bytes.starts_with(NAME_KEY) => Ok(HeaderMember::Name(member.skip(NAME_KEY.len()))),
        bytes if bytes.starts_with(VALUE_KEY) => {
            Ok(HeaderMember::Value(member.skip(VALUE_KEY.len())))
        }
        _ => parse_any_header_member(text, member),
    }
}

/// Parses a member with any white space, letter case and escape sequences in its key.
fn parse_any_header_member(text: &[u8], member: Span) -> Result<HeaderMember, Rejection> {
    if is_blank(text, member.start as usize, member.end as usize) {
        return Ok(HeaderMember::Other);
    }
    let (key, value_offset) = parse_key(&text[member.range()]).ok_or(Rejection::InvalidJson)?;
    let key = match key.contains(&b'\\') {
        true => &unescape_name(key),
        false => key,
    };
    Ok(match member.skip(value_offset) {
        value if key.eq_ignore_ascii_case(b"name") => HeaderMember::Name(value),
        value if key.eq_ignore_ascii_case(b"value") => HeaderMember::Value(value),
        _ => HeaderMember::Other,
    })
}
