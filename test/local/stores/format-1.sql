BEGIN TRANSACTION;
CREATE TABLE idmint_counters_0 (
          generation INTEGER NOT NULL, scope TEXT NOT NULL, key_name TEXT NOT NULL,
          last_reserved INTEGER NOT NULL, version INTEGER NOT NULL, updated_at TEXT NOT NULL,
          PRIMARY KEY (generation, scope, key_name)) STRICT, WITHOUT ROWID;
INSERT INTO "idmint_counters_0" VALUES(1,'','old',1000,2,'2026-12-26T01:33:18.525Z');
INSERT INTO "idmint_counters_0" VALUES(1,'','orders',1000,4,'2026-12-26T01:33:18.541Z');
INSERT INTO "idmint_counters_0" VALUES(1,'','receipts',1,4,'2026-12-26T01:33:18.541Z');
CREATE TABLE idmint_counters_1 (
          generation INTEGER NOT NULL, scope TEXT NOT NULL, key_name TEXT NOT NULL,
          last_reserved INTEGER NOT NULL, version INTEGER NOT NULL, updated_at TEXT NOT NULL,
          PRIMARY KEY (generation, scope, key_name)) STRICT, WITHOUT ROWID;
INSERT INTO "idmint_counters_1" VALUES(1,'','invoices',2,3,'2026-12-26T01:33:18.542Z');
INSERT INTO "idmint_counters_1" VALUES(1,'','old',0,1,'2026-12-26T01:33:18.517Z');
INSERT INTO "idmint_counters_1" VALUES(1,'','orders',500,3,'2026-12-26T01:33:18.541Z');
INSERT INTO "idmint_counters_1" VALUES(1,'','receipts',2,2,'2026-12-26T01:33:18.531Z');
INSERT INTO "idmint_counters_1" VALUES(1,'acme/2026','invoices',2,1,'2026-12-26T01:33:18.530Z');
CREATE TABLE idmint_records (
        section TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL, version INTEGER NOT NULL,
        PRIMARY KEY (section, name)) STRICT;
INSERT INTO "idmint_records" VALUES('cluster','identity','714c74441c429ccfa17614f9',1);
INSERT INTO "idmint_records" VALUES('cluster','stamp.1','{"format":1,"cluster":"714c74441c429ccfa17614f9","generation":1,"members":["714c74441c429ccfa17614f9"],"tables":2,"index":0,"state":"open"}',2);
INSERT INTO "idmint_records" VALUES('keys.1','events','{"name":"events","id":"73d0451614597273","revision":1,"complete":true,"definition":{"kind":"snowflake","description":"","runwaySeconds":300,"layout":"js-safe"},"retired":false,"createdAt":"2026-12-26T01:33:18.515Z","width":1,"home":195052338,"secret":"","past":null,"drops":0,"marks":[]}',2);
INSERT INTO "idmint_records" VALUES('keys.1','orders','{"name":"orders","id":"ab0d233378a87139","revision":1,"complete":true,"definition":{"kind":"sequence","description":"","runwaySeconds":300,"start":"1","max":"9223372036854775807","step":1000,"maxStep":null,"strict":false},"retired":false,"createdAt":"2026-12-26T01:33:18.514Z","width":1000,"home":401003893,"secret":"","past":null,"drops":0,"marks":[]}',2);
INSERT INTO "idmint_records" VALUES('keys.1','invoices','{"name":"invoices","id":"76aebf5983236c5e","revision":1,"complete":true,"definition":{"kind":"template","description":"","runwaySeconds":300,"start":"1","max":"9223372036854775807","step":1,"maxStep":null,"strict":true,"pattern":"{tenant}-{date:yyyy}-{seq:6}","timeZone":"UTC","reset":"year"},"retired":false,"createdAt":"2026-12-26T01:33:18.515Z","width":1,"home":772468819,"secret":"7612b744e2bf35f2e3c8214f4f0da116d721cd46b3c32b8d33b56ff7b7254a76","past":null,"drops":0,"marks":[]}',2);
INSERT INTO "idmint_records" VALUES('keys.1','receipts','{"name":"receipts","id":"b1013fc4ece269e9","revision":1,"complete":true,"definition":{"kind":"template","description":"","runwaySeconds":300,"start":"1","max":"9223372036854775807","step":1,"maxStep":null,"strict":false,"pattern":"{seq:10:scrambled}{check:luhn}","timeZone":"UTC","reset":"never"},"retired":false,"createdAt":"2026-12-26T01:33:18.515Z","width":1,"home":407352899,"secret":"a97ace31582c78df7f64932e69836177549289ebccf2a98863932d382895ed9c","past":null,"drops":0,"marks":[]}',2);
INSERT INTO "idmint_records" VALUES('cluster','revision','51adc2d4a35e6a53',6);
INSERT INTO "idmint_records" VALUES('keys.1','old','{"name":"old","id":"90f6d9cc756ef40a","revision":2,"complete":true,"definition":{"kind":"sequence","description":"","runwaySeconds":300,"start":"1","max":"9223372036854775807","step":1000,"maxStep":null,"strict":false},"retired":true,"createdAt":"2026-12-26T01:33:18.515Z","width":1000,"home":177592185,"secret":"","past":null,"drops":0,"marks":[]}',4);
INSERT INTO "idmint_records" VALUES('nodes.1','0','{"holder":null,"claim":"99799d8db7b689d9","host":"app-1","horizonMs":1798248798540,"renewedAtMs":1798248798541,"clockOffsetMs":0,"clockRollbackMs":0}',2);
COMMIT;
