use super::is_word;

/// An Amazon Resource Name.
pub(crate) struct Arn<'a> {
    pub service: &'a str,
    /// `None` for a global resource, such as a role.
    pub region: Option<&'a str>,
    pub resource: &'a str,
}

impl<'a> Arn<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let parts = Vec::from_iter(text.splitn(6, ':'));
        let ["arn", partition, service, region, account, resource] = parts[..] else {
            return None;
        };
        let region = Some(region).filter(|region| !region.is_empty());
        let is_whole = [partition, service].into_iter().chain(region).all(is_word)
            && !account.is_empty()
            && account.bytes().all(|byte| byte.is_ascii_digit())
            && !resource.is_empty()
            && resource.bytes().all(|byte| byte.is_ascii_graphic());
        is_whole.then_some(Self {
            service,
            region,
            resource,
        })
    }
}

#[cfg(test)]
mod tests {
    use sendoff_testkit::fuzz;

    use super::*;

    #[test]
    fn every_part_but_the_region_is_needed() {
        for text in [
            "arn::sns:us-east-1:1:t",
            "arn:aws:sns:us-east-1::t",
            "arn:aws:sns:us-east-1:ACCOUNT:t",
            "arn:aws:sns:us-east-1:1:",
            "arn:aws:sqs:us-east-1:1:q.fifo\n",
        ] {
            assert!(Arn::parse(text).is_none(), "{text}");
        }
        assert_eq!(Arn::parse("arn:aws:iam::1:role/a").unwrap().region, None);
    }

    #[test]
    fn fuzz_arns() {
        let samples = [
            "arn:aws-cn:lambda:cn-north-1:123456789012:function:crawl:$LATEST",
            "arn:aws:iam::123456789012:role/a",
        ];
        fuzz(&samples, |text| {
            if let Some(arn) = Arn::parse(text) {
                let parts = Vec::from_iter(text.split(':'));
                assert_eq!(parts[2..4], [arn.service, arn.region.unwrap_or_default()]);
                assert_eq!(parts[5..].join(":"), arn.resource);
                // The region becomes a part of a host's name.
                assert!(text.is_ascii() && !parts[3].contains(['.', '/', '@', ' ']));
            }
        });
    }
}
