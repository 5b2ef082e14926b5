//! Hadoop's token files, in the older of their two formats, which every release reads.

/// A file with no tokens, and these secrets by name.
pub fn of_secrets(secrets: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = b"HDTS\0".to_vec();
    put_count(&mut file, 0);
    put_count(&mut file, secrets.len());
    for bytes in secrets.iter().flat_map(|(name, secret)| [name.as_bytes(), secret]) {
        put_count(&mut file, bytes.len());
        file.extend(bytes);
    }
    file
}

/// Hadoop's own kind of varint: past 127, the first byte says how many follow.
fn put_count(file: &mut Vec<u8>, count: usize) {
    let bytes = count.to_be_bytes();
    let digits = &bytes[count.leading_zeros() as usize / 8..];
    match u8::try_from(count) {
        Ok(small @ ..128) => file.push(small),
        _ => file.extend([0x90 - digits.len() as u8].iter().chain(digits)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lays_out_names_and_secrets() {
        assert_eq!(of_secrets(&[("ab", b"xyz")]), b"HDTS\0\0\x01\x02ab\x03xyz");
    }

    #[test]
    fn writes_counts_as_hadoop_does() {
        for (count, expected) in
            [(0, &[0][..]), (127, &[127]), (128, &[0x8f, 128]), (300, &[0x8e, 1, 44])]
        {
            let mut file = Vec::new();
            put_count(&mut file, count);
            assert_eq!(file, expected);
        }
    }
}
