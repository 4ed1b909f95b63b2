//! The layout of each log format, as its vendor writes it.

use clap::ValueEnum;

use super::escape::Escape;

macro_rules! enum_with_all {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
        pub enum $name { $($(#[$about])* $variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }
    };
}

pub(super) use enum_with_all;

enum_with_all!(Format {
    Common,
    Combined,
    VhostCombined,
    Nginx,
    /// Behind a private proxy, with the client in X-Forwarded-For
    NginxMain,
    IngressNginx,
    NginxJson,
    Cloudflare,
    CloudflareCsv,
    Cloudfront,
    CloudfrontJson,
    CloudfrontRealtime,
    Alb,
    Elb,
    S3,
    Fastly,
    Akamai,
    AkamaiStructured,
    GoogleCloud,
    AzureFrontDoor,
    /// Front Door's records inside `{"records": [...]}`
    AzureEventHubs,
    AzureAppGateway,
    Iis,
    Caddy,
    Traefik,
    TraefikJson,
    Haproxy,
    Envoy,
    Varnish,
    Bunny,
    BunnyApi,
    Vercel,
    /// One JSON array
    Netlify,
    Ecs,
});

enum_with_all!(
    /// The envelope that a log shipper or container runtime adds to each line.
    Wrapper {
        Rfc3164,
        Rfc5424,
        Docker,
        Cri,
        Journald
    }
);

pub(super) struct Layout {
    pub line: &'static str,
    pub escape: Escape,
    /// The text that is logged for an empty value.
    pub empty_value: &'static str,
    pub header: &'static str,
    /// Written between two records.
    pub separator: &'static str,
    /// Written after the last record.
    pub footer: &'static str,
}

impl Layout {
    fn text(escape: Escape, line: &'static str) -> Self {
        Self {
            line,
            escape,
            empty_value: "-",
            header: "",
            separator: "\n",
            footer: "\n",
        }
    }

    pub(super) fn json(line: &'static str) -> Self {
        Self {
            empty_value: "",
            ..Self::text(Escape::Json, line)
        }
    }

    fn into_array(self, header: &'static str, footer: &'static str) -> Self {
        Self {
            header,
            separator: ",",
            footer,
            ..self
        }
    }
}

macro_rules! combined {
    ($before:literal, $bytes:literal, $after:literal) => {
        concat!(
            $before,
            r#" - - [$clf_date:$clock +0000] "$method $target $protocol" $status "#,
            $bytes,
            r#" "$referrer" "$agent""#,
            $after
        )
    };
}

const FRONT_DOOR: &str = r#"{"time":"$dateT$clock.$ms0000Z","resourceId":"/SUBSCRIPTIONS/00000000-0000-0000-0000-000000000000/RESOURCEGROUPS/WEB/PROVIDERS/MICROSOFT.CDN/PROFILES/SITE","category":"FrontDoorAccessLog","operationName":"Microsoft.Cdn/Profiles/AccessLog/Write","properties":{"trackingReference":"$id","httpMethod":"$method","httpVersion":"2.0.0.0","requestUri":"https://$host:443$target","requestBytes":"$received","responseBytes":"$bytes","userAgent":"$agent","clientIp":"$ip","clientPort":"$port","socketIp":"$ip","timeTaken":"$took_s.$took_ms","requestProtocol":"HTTPS","securityProtocol":"TLS 1.3","rulesEngineMatchNames":[],"httpStatusCode":"$status","httpStatusDetails":"$status","pop":"AMS","cacheStatus":"$cache(HIT|MISS)","errorInfo":"NoError","hostName":"$host","referer":"$referrer"}}"#;

impl Format {
    /// The columns of a format that has no header and lets the customer choose them. Such a log
    /// cannot be detected, so `--log-format` must list these names.
    pub fn columns(self) -> Option<&'static str> {
        match self {
            Self::CloudfrontRealtime => Some(
                "timestamp c-ip sc-status sc-bytes cs-method cs-host cs-uri-stem cs-user-agent \
                 cs-referer x-edge-result-type",
            ),
            Self::AkamaiStructured => Some(
                "version cp reqId reqTimeSec bytes cliIP statusCode proto reqHost reqMethod \
                 reqPath UA queryStr referer cacheStatus",
            ),
            _ => None,
        }
    }

    #[rustfmt::skip]
    pub(super) fn layout(self) -> Layout {
        use Escape::{Apache, Csv, JsonHtml, JsonSlash, Nginx, Percent, Raw};
        let (text, json) = (Layout::text, Layout::json);
        match self {
            Self::Common => text(Apache, r#"$ip - - [$clf_date:$clock +0000] "$method $target $protocol" $status $bytes_or_dash"#),
            Self::Combined => text(Apache, combined!("$ip", "$bytes_or_dash", "")),
            Self::VhostCombined => text(Apache, combined!("$host:443 $ip", "$bytes", "")),
            Self::Nginx => text(Nginx, combined!("$ip", "$bytes", "")),
            Self::NginxMain => text(Nginx, combined!("10.0.0.2", "$bytes", r#" "$ip""#)),
            Self::IngressNginx => text(Nginx, combined!("$ip", "$bytes", " $received $took_s.$took_ms [web-site-80] [] 10.244.1.7:8080 $bytes $took_s.$took_ms $status $id$id")),
            Self::Traefik => text(Raw, combined!("$ip", "$bytes", r#" $port "site@docker" "http://172.18.0.3:80" $took«»ms"#)),
            Self::Varnish => text(Apache, r#"$ip - - [$clf_date:$clock +0000] "$method http://$host$target $protocol" $status $bytes "$referrer" "$agent""#),
            Self::Haproxy => Layout { empty_value: "", ..text(Escape::Haproxy, r#"$ip:$port [$clf_date:$clock.$ms] https~ site/web1 0/0/1/$took/$took $status $bytes - - ---- 12/12/3/3/0 0/0 {$host|$agent|$referrer} "$method $target $protocol""#) },
            Self::Envoy => text(Raw, r#"[$dateT$clock.$msZ] "$method $target $protocol" $status - 0 $bytes $took $took "$ip" "$agent" "$id" "$host" "10.0.2.1:8080""#),
            Self::Alb => text(Apache, r#"https $dateT$clock.$ms000Z app/site/50dc6c495c0c9188 $ip:$port 10.0.1.20:80 0.001 $took_s.$took_ms 0.000 $status $status $received $bytes "$method https://$host:443$target $protocol" "$agent" TLS_AES_128_GCM_SHA256 TLSv1.3 arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/site/73e2d6bc24d8a067 "Root=1-00000000-$id" "$host" "session-reused" 0 $dateT$clock.$ms000Z "forward" "-" "-" "10.0.1.20:80" "$status" "-" "-" TID_$id"#),
            Self::Elb => text(Apache, r#"$dateT$clock.$ms000Z site $ip:$port 10.0.1.20:80 0.000041 $took_s.$took_ms000 0.000027 $status $status 0 $bytes "$method https://$host:443$target $protocol" "$agent" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2"#),
            Self::S3 => text(Raw, r#"5f1c0b7e9a3d4c2e8b6a1f0d7c9e3b5a2d4f6081a3c5e7092b4d6f8a0c1e3579 $host [$clf_date:$clock +0000] $ip - $id WEBSITE.$method.OBJECT $relative_path "$method $target HTTP/1.1" $status - $bytes_or_dash $bytes_or_dash $took $took "$referrer" "$agent" - $id$id$id= - - - $host - - -"#),
            Self::Bunny => text(Escape::Bunny, "$cache(HIT|MISS)|$status|$epoch$ms|$bytes|104233|$ip|$referrer|https://$host$target|DE|$agent|$id$id|DE"),
            Self::Cloudfront => Layout {
                header: "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken x-forwarded-for ssl-protocol ssl-cipher x-edge-response-result-type cs-protocol-version fle-status fle-encrypted-fields c-port time-to-first-byte x-edge-detailed-result-type sc-content-type sc-content-len sc-range-start sc-range-end\n",
                ..text(Percent, "$date\t$clock\tFRA56-P4\t$bytes\t$ip\t$method\td111111abcdef8.cloudfront.net\t$path\t$status\t$referrer\t$agent\t$query\t-\t$cache(Hit|Miss)\t$id$id$id==\t$host\thttps\t$received\t$took_s.$took_ms\t-\tTLSv1.3\tTLS_AES_128_GCM_SHA256\t$cache(Hit|Miss)\t$protocol\t-\t-\t$port\t$took_s.$took_ms\t$cache(Hit|Miss)\t-\t$bytes\t-\t-")
            },
            Self::CloudfrontJson => text(Percent, r#"{"date":"$date","time":"$clock","x-edge-location":"FRA56-P4","sc-bytes":"$bytes","c-ip":"$ip","cs-method":"$method","cs(Host)":"d111111abcdef8.cloudfront.net","cs-uri-stem":"$path","sc-status":"$status","cs(Referer)":"$referrer","cs(User-Agent)":"$agent","cs-uri-query":"$query","x-edge-result-type":"$cache(Hit|Miss)","x-edge-request-id":"$id$id$id==","x-host-header":"$host","cs-protocol":"https","cs-bytes":"$received","time-taken":"$took_s.$took_ms","x-forwarded-for":"-"}"#),
            Self::CloudfrontRealtime => text(Percent, "$epoch.$ms\t$ip\t$status\t$bytes\t$method\t$host\t$target\t$agent\t$referrer\t$cache(Hit|Miss)"),
            Self::Iis => Layout {
                header: "#Software: Microsoft Internet Information Services 10.0\r\n#Version: 1.0\r\n#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) cs-host sc-status sc-substatus sc-win32-status sc-bytes time-taken\r\n",
                separator: "\r\n",
                footer: "\r\n",
                ..text(Escape::Iis, "$date $clock 10.0.0.4 $method $path $query 443 - $ip $agent $referrer $host $status 0 0 $bytes $took")
            },
            Self::Cloudflare => json(r#"{"CacheCacheStatus":"$cache(hit|miss)","ClientIP":"$ip","ClientRequestHost":"$host","ClientRequestMethod":"$method","ClientRequestProtocol":"$protocol","ClientRequestReferer":"$referrer","ClientRequestURI":"$target","ClientRequestUserAgent":"$agent","EdgeResponseBytes":$bytes,"EdgeResponseStatus":$status,"EdgeStartTimestamp":$epoch$ms000000,"RayID":"$id"}"#),
            Self::CloudflareCsv => Layout {
                header: "ClientIP,ClientRequestHost,ClientRequestMethod,ClientRequestURI,ClientRequestReferer,ClientRequestUserAgent,EdgeResponseBytes,EdgeResponseStatus,EdgeStartTimestamp,CacheCacheStatus,RayID\n",
                empty_value: "",
                ..text(Csv, r#""$ip","$host","$method","$target","$referrer","$agent",$bytes,$status,"$dateT$clockZ","$cache(hit|miss)","$id""#)
            },
            Self::NginxJson => json(r#"{"time_iso8601":"$dateT$clock+00:00","remote_addr":"$ip","host":"$host","request_method":"$method","request_uri":"$target","status":$status,"body_bytes_sent":$bytes,"request_time":$took_s.$took_ms,"http_referer":"$referrer","http_user_agent":"$agent","http_x_forwarded_for":""}"#),
            Self::Fastly => json(r#"{"timestamp":"$dateT$clock+0000","client_ip":"$ip","host":"$host","url":"$target","request_method":"$method","request_protocol":"$protocol","request_referer":"$referrer","request_user_agent":"$agent","response_state":"$cache(HIT|MISS-CLUSTER)","response_status":$status,"response_body_size":$bytes,"fastly_server":"cache-ams21034-AMS","fastly_is_edge":true}"#),
            Self::Akamai => json(r#"{"version":"1","cp":"123456","reqId":"$id","reqTimeSec":"$epoch.$ms","bytes":"$bytes","cliIP":"$ip","statusCode":"$status","proto":"$protocol","reqHost":"$host","reqMethod":"$method","reqPath":"$relative_path","reqPort":"443"«,"UA":"$encoded_agent"»«,"queryStr":"$query"»«,"referer":"$referrer"»,"turnAroundTimeMSec":"$took","cacheStatus":"$cache(1|0)"}"#),
            Self::AkamaiStructured => text(Raw, "1 123456 $id $epoch.$ms $bytes $ip $status $protocol $host $method $relative_path $encoded_agent $query $referrer $cache(1|0)"),
            Self::GoogleCloud => json(r#"{"httpRequest":{"cacheLookup":true,$cache("cacheHit":true,|)"latency":"$took_s.$took_ms000s"«,"referer":"$referrer"»,"remoteIp":"$ip","requestMethod":"$method","requestSize":"$received","requestUrl":"https://$host$target","responseSize":"$bytes","status":$status«,"userAgent":"$agent"»},"insertId":"$id","jsonPayload":{"@type":"type.googleapis.com/google.cloud.loadbalancing.type.LoadBalancerLogEntry","remoteIp":"$ip","statusDetails":"$cache(response_from_cache|response_sent_by_backend)"},"logName":"projects/example/logs/requests","receiveTimestamp":"$dateT$clock.999999999Z","resource":{"labels":{"backend_service_name":"site","project_id":"example","zone":"global"},"type":"http_load_balancer"},"severity":"INFO","timestamp":"$dateT$clock.$ms000Z"}"#),
            Self::AzureFrontDoor => json(FRONT_DOOR),
            Self::AzureEventHubs => json(FRONT_DOOR).into_array(r#"{"records":["#, "]}\n"),
            Self::AzureAppGateway => Layout { escape: JsonSlash, ..json(r#"{"timeStamp":"$dateT$clock+00:00","time":"$dateT$clock+00:00","resourceId":"/SUBSCRIPTIONS/00000000-0000-0000-0000-000000000000/RESOURCEGROUPS/WEB/PROVIDERS/MICROSOFT.NETWORK/APPLICATIONGATEWAYS/SITE","listenerName":"https","operationName":"ApplicationGatewayAccess","category":"ApplicationGatewayAccessLog","properties":{"instanceId":"appgw_0","clientIP":"$ip","clientPort":$port,"httpMethod":"$method","originalRequestUriWithArgs":"$target","requestUri":"$path","requestQuery":"$query","userAgent":"$agent","httpStatus":$status,"httpVersion":"$protocol","receivedBytes":$received,"sentBytes":$bytes,"timeTaken":$took_s.$took_ms,"transactionId":"$id$id","sslEnabled":"on","serverRouted":"10.0.1.20:80","serverStatus":"$status","originalHost":"$host","host":"backend.internal"}}"#) },
            Self::Caddy => json(r#"{"level":"info","ts":$epoch.$ms,"logger":"http.log.access.log0","msg":"handled request","request":{"remote_ip":"$ip","remote_port":"$port","client_ip":"$ip","proto":"$protocol","method":"$method","host":"$host","uri":"$target","headers":{"Accept":["*/*"]«,"User-Agent":["$agent"]»«,"Referer":["$referrer"]»,"Accept-Encoding":["gzip, br"]}},"bytes_read":0,"user_id":"","duration":$took_s.$took_ms,"size":$bytes,"status":$status,"resp_headers":{"Server":["Caddy"],"Content-Length":["$bytes"]}}"#),
            Self::TraefikJson => Layout { escape: JsonHtml, ..json(r#"{"ClientAddr":"$socket:$port","ClientHost":"$ip","ClientPort":"$port","ClientUsername":"-","DownstreamContentSize":$bytes,"DownstreamStatus":$status,"Duration":$took000000,"OriginContentSize":$bytes,"OriginStatus":$status,"RequestAddr":"$host","RequestHost":"$host","RequestMethod":"$method","RequestPath":"$target","RequestProtocol":"$protocol","RequestScheme":"https","RouterName":"site@docker","StartUTC":"$dateT$clock.$ms000001Z","entryPointName":"websecure","level":"info","msg":""«,"request_Referer":"$referrer"»«,"request_User-Agent":"$agent"»,"time":"$dateT$clockZ"}"#) },
            Self::BunnyApi => json(r#"{"timestamp":"$dateT$clock.$msZ","pullZoneId":104233,"requestId":"$id$id","cacheStatus":"$cache(HIT|MISS)","statusCode":$status,"bytesSent":$bytes,"remoteIp":"$ip","edgeLocation":"DE","host":"$host","path":"$target","userAgent":"$agent","referer":"$referrer"}"#).into_array(r#"{"data":["#, "]}\n"),
            Self::Vercel => json(r#"{"id":"$end_ms$port","timestamp":$end_ms,"requestId":"fra1::$id","deploymentId":"dpl_example","projectId":"prj_example","source":"static","host":"site-example.vercel.app","path":"/[slug]","proxy":{"timestamp":$epoch$ms,"method":"$method","scheme":"https","host":"$host","path":"$target","userAgent":[«"$agent"»]«,"referer":"$referrer"»,"statusCode":$status,"clientIp":"$ip","region":"fra1","responseByteSize":$bytes,"vercelCache":"$cache(HIT|MISS)"}}"#),
            Self::Netlify => json(r#"{"log_type":"traffic","site_id":"00000000-0000-4000-8000-000000000000","request_id":"$id","timestamp":"$dateT$clock.$msZ","client_ip":"$ip","method":"$method","url":"https://$host$target","status_code":$status,"response_size":$bytes,"duration":$took,"user_agent":"$agent","referrer":"$referrer"}"#).into_array("[", "]\n"),
            Self::Ecs => json(r#"{"@timestamp":"$dateT$clock.$msZ","ecs":{"version":"8.11.0"},"event":{"dataset":"nginx.access"},"source":{"ip":"$ip"},"url":{"domain":"$host","original":"$target"},"http":{"request":{"method":"$method"«,"referrer":"$referrer"»},"response":{"status_code":$status,"body":{"bytes":$bytes}}}«,"user_agent":{"original":"$agent"}»}"#),
        }
    }
}

impl Wrapper {
    #[rustfmt::skip]
    pub(super) fn layout(self) -> Layout {
        match self {
            Self::Rfc3164 => Layout::text(Escape::Raw, "<190>$syslog_date $clock web1 access[812]: $line"),
            Self::Rfc5424 => Layout::text(Escape::Raw, r#"<134>1 $dateT$clock.$msZ web1 access 812 - [origin software="web server"] $line"#),
            Self::Docker => Layout::text(Escape::JsonHtml, r#"{"log":"$line\n","stream":"stdout","time":"$dateT$clock.$ms000001Z"}"#),
            Self::Cri => Layout::text(Escape::Raw, "$dateT$clock.$ms000001Z stdout F $line"),
            Self::Journald => Layout::json(r#"{"__REALTIME_TIMESTAMP":"$epoch$ms000","_HOSTNAME":"web1","SYSLOG_IDENTIFIER":"access","PRIORITY":"6","MESSAGE":"$line","_PID":"812"}"#),
        }
    }
}
