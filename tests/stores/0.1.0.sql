BEGIN TRANSACTION;
CREATE TABLE chores (run TEXT NOT NULL, owner TEXT NOT NULL, PRIMARY KEY (run, owner));
CREATE TABLE goals (box TEXT PRIMARY KEY, objective TEXT NOT NULL, state TEXT NOT NULL);
INSERT INTO "goals" VALUES('r_312c1cf5250a','Ship','active');
CREATE TABLE mail (
        seq INTEGER PRIMARY KEY,
        kind TEXT NOT NULL,
        root TEXT NOT NULL,
        -- The run that is steered, or that asks or sends.
        run TEXT NOT NULL,
        -- The agent or the host that it is for, and the names at its two ends.
        box TEXT NOT NULL,
        sender TEXT NOT NULL,
        recipient TEXT NOT NULL,
        key TEXT NOT NULL,
        text TEXT NOT NULL,
        answer TEXT,
        sent REAL NOT NULL,
        delivered REAL,
        UNIQUE (run, kind, key)
    );
INSERT INTO "mail" VALUES(1,'mail','r_544f58887a85','r_312c1cf5250a','python in /project','task-1','Main','a7dae8691d9b895d','Hello',NULL,1.79887399258933377262e+09,NULL);
INSERT INTO "mail" VALUES(2,'question','r_7555b3583999','r_970425d52e27','python in /project','task-1','','1:call_1363e8f797ea46da8882','Which port?',NULL,1.79887399265488219261e+09,1.79887399266299772256e+09);
CREATE TABLE messages (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        agent TEXT NOT NULL,
        run TEXT NOT NULL,
        at REAL NOT NULL,
        body TEXT NOT NULL
    );
INSERT INTO "messages" VALUES(1,'r_fd5e073733f5','r_fd5e073733f5',1.79887399010228252408e+09,'{"role":"user","text":"Map the auth flow"}');
INSERT INTO "messages" VALUES(2,'r_20591cf4282f','r_20591cf4282f',1.79887399060976648328e+09,'{"role":"user","text":"List every place that reads the environment"}');
INSERT INTO "messages" VALUES(3,'r_fd5e073733f5','r_fd5e073733f5',1.79887399062246942514e+09,'{"role":"assistant","calls":[{"id":"call_b774289910644d93a71f","name":"grep","arguments":{"pattern":"def log_in"}}],"usage":{"input":819,"output":10,"cache_read":0,"cache_write":0,"cost":0.002607},"model":"lab/scripted","origin":"lab/scripted 537f88d4cba6df71887a74522835622f"}');
INSERT INTO "messages" VALUES(4,'r_20591cf4282f','r_20591cf4282f',1.79887399062955117222e+09,'{"role":"assistant","calls":[{"id":"call_3cf934886e5742868f8b","name":"grep","arguments":{"pattern":"os\\.environ"}}],"usage":{"input":826,"output":10,"cache_read":0,"cache_write":0,"cost":0.002628},"model":"lab/scripted","origin":"lab/scripted 537f88d4cba6df71887a74522835622f"}');
INSERT INTO "messages" VALUES(5,'r_fd5e073733f5','r_fd5e073733f5',1.79887399065186309819e+09,'{"role":"tool","text":"auth.py:6: def log_in(name, password, users):","call_id":"call_b774289910644d93a71f"}');
INSERT INTO "messages" VALUES(6,'r_20591cf4282f','r_20591cf4282f',1.79887399065280914308e+09,'{"role":"tool","text":"auth.py:3: SECRET = os.environ.get(\"SHOP_SECRET\", \"dev\")\nprices.py:3: TAX = float(os.environ.get(\"SHOP_TAX\", \"0.2\"))","call_id":"call_3cf934886e5742868f8b"}');
INSERT INTO "messages" VALUES(7,'r_fd5e073733f5','r_fd5e073733f5',1.79887399070755481722e+09,'{"role":"assistant","calls":[{"id":"call_67e4cb7333474a39a0b5","name":"read","arguments":{"path":"auth.py"}}],"usage":{"input":892,"output":10,"cache_read":0,"cache_write":0,"cost":0.002826},"model":"lab/scripted","origin":"lab/scripted 537f88d4cba6df71887a74522835622f"}');
INSERT INTO "messages" VALUES(8,'r_20591cf4282f','r_20591cf4282f',1.79887399070763778687e+09,'{"role":"assistant","text":"auth.py:3: SECRET = os.environ.get(\"SHOP_SECRET\", \"dev\")\nprices.py:3: TAX = float(os.environ.get(\"SHOP_TAX\", \"0.2\"))","usage":{"input":919,"output":8,"cache_read":0,"cache_write":0,"cost":0.002877},"model":"lab/scripted","origin":"lab/scripted 537f88d4cba6df71887a74522835622f"}');
INSERT INTO "messages" VALUES(9,'r_fd5e073733f5','r_fd5e073733f5',1798873990.70837,'{"role":"tool","text":"import os\n\nSECRET = os.environ.get(\"SHOP_SECRET\", \"dev\")\n\n\ndef log_in(name, password, users):\n    return sign(name) if users.get(name) == password else None\n\n\ndef sign(name):\n    return name + \".\" + SECRET\n","call_id":"call_67e4cb7333474a39a0b5"}');
INSERT INTO "messages" VALUES(10,'r_fd5e073733f5','r_fd5e073733f5',1.79887399075384402276e+09,'{"role":"assistant","text":"log_in (auth.py:6) checks the password, and sign (auth.py:10) makes the token.","usage":{"input":1007,"output":5,"cache_read":0,"cache_write":0,"cost":0.003096},"model":"lab/scripted","origin":"lab/scripted 537f88d4cba6df71887a74522835622f"}');
INSERT INTO "messages" VALUES(11,'r_a05c4c4b66b8','r_a05c4c4b66b8',1.79887399086180496208e+09,'{"role":"user","text":"Fix the failing test"}');
INSERT INTO "messages" VALUES(12,'r_a05c4c4b66b8','r_a05c4c4b66b8',1.79887399086658477786e+09,'{"role":"assistant","calls":[{"id":"call_d83a27a20d844462803f","name":"bash","arguments":{"command":"/usr/bin/python -B -m unittest -q"}}],"usage":{"input":1191,"output":10,"cache_read":0,"cache_write":0,"cost":0.003723},"model":"lab/scripted","origin":"lab/scripted 44a1aacd6b11cc13fd4e1dbc188bf55f"}');
INSERT INTO "messages" VALUES(13,'r_a05c4c4b66b8','r_a05c4c4b66b8',1.79887399098872590059e+09,'{"role":"tool","text":"======================================================================\nFAIL: test_total (test_prices.Prices.test_total)\n----------------------------------------------------------------------\nTraceback (most recent call last):\n  File \"/project/test_prices.py\", line 8, in test_total\n    self.assertEqual(total([2, 3]), 5)\nAssertionError: 3 != 5\n\n----------------------------------------------------------------------\nRan 2 tests in 0.000s\n\nFAILED (failures=1)\n\n[Exit status 1.]","call_id":"call_d83a27a20d844462803f","error":true}');
INSERT INTO "messages" VALUES(14,'r_a05c4c4b66b8','r_a05c4c4b66b8',1.79887399099404120443e+09,'{"role":"assistant","calls":[{"id":"call_93debbfdb295430d8c10","name":"edit","arguments":{"path":"prices.py","edits":[{"oldText":"prices[1:]","newText":"prices"}]}}],"usage":{"input":1388,"output":10,"cache_read":0,"cache_write":0,"cost":0.004314},"model":"lab/scripted","origin":"lab/scripted 44a1aacd6b11cc13fd4e1dbc188bf55f"}');
INSERT INTO "messages" VALUES(15,'r_a05c4c4b66b8','r_a05c4c4b66b8',1798873990.99574,'{"role":"tool","text":"Made 1 edit to prices.py.","call_id":"call_93debbfdb295430d8c10","wrote":"/project/prices.py"}');
INSERT INTO "messages" VALUES(16,'r_a05c4c4b66b8','r_a05c4c4b66b8',1.79887399099838590625e+09,'{"role":"assistant","calls":[{"id":"call_12ba44515b27495fb1fd","name":"bash","arguments":{"command":"/usr/bin/python -B -m unittest -q 2>&1 | tail -n 3"}}],"usage":{"input":1470,"output":10,"cache_read":0,"cache_write":0,"cost":0.00456},"model":"lab/scripted","origin":"lab/scripted 44a1aacd6b11cc13fd4e1dbc188bf55f"}');
INSERT INTO "messages" VALUES(17,'r_a05c4c4b66b8','r_a05c4c4b66b8',1.7988739911249969005e+09,'{"role":"tool","text":"Ran 2 tests in 0.000s\n\nOK\n","call_id":"call_12ba44515b27495fb1fd"}');
INSERT INTO "messages" VALUES(18,'r_a05c4c4b66b8','r_a05c4c4b66b8',1.7988739911341764927e+09,'{"role":"assistant","text":"total() skipped the first price. After the fix, the tests print:\nRan 2 tests in 0.000s\n\nOK\n","usage":{"input":1552,"output":6,"cache_read":0,"cache_write":0,"cost":0.004746},"model":"lab/scripted","origin":"lab/scripted 44a1aacd6b11cc13fd4e1dbc188bf55f"}');
INSERT INTO "messages" VALUES(19,'r_fbc33b7fc091','r_fbc33b7fc091',1798873991.18391,'{"role":"user","text":"Review the fix\n\n--- result of task fix, which yours depends on ---\ntotal() skipped the first price. After the fix, the tests print:\nRan 2 tests in 0.000s\n\nOK\n\n\nFiles changed: prices.py\n--- end of result ---"}');
INSERT INTO "messages" VALUES(20,'r_fbc33b7fc091','r_fbc33b7fc091',1.79887399118860101697e+09,'{"role":"assistant","calls":[{"id":"call_5492d55e1df34578b9e3","name":"git","arguments":{"args":["diff"]}}],"usage":{"input":1047,"output":10,"cache_read":0,"cache_write":0,"cost":0.003291},"model":"lab/scripted","origin":"lab/scripted 30a131fefde68965038ca02fdf3d4535"}');
INSERT INTO "messages" VALUES(21,'r_fbc33b7fc091','r_fbc33b7fc091',1.79887399120246815678e+09,'{"role":"tool","text":"diff --git a/prices.py b/prices.py\nindex abfe8f0..93fe899 100644\n--- a/prices.py\n+++ b/prices.py\n@@ -4,7 +4,7 @@ TAX = float(os.environ.get(\"SHOP_TAX\", \"0.2\"))\n \n \n def total(prices):\n-    return sum(prices[1:])\n+    return sum(prices)\n \n \n def with_tax(amount):\n","call_id":"call_5492d55e1df34578b9e3"}');
INSERT INTO "messages" VALUES(22,'r_fbc33b7fc091','r_fbc33b7fc091',1.79887399120547318456e+09,'{"role":"assistant","calls":[{"id":"call_5afc8d5709494db6a556","name":"structured_output","arguments":{"approved":true,"findings":[]}}],"usage":{"input":1176,"output":10,"cache_read":0,"cache_write":0,"cost":0.003678},"model":"lab/scripted","origin":"lab/scripted 30a131fefde68965038ca02fdf3d4535"}');
INSERT INTO "messages" VALUES(23,'r_fbc33b7fc091','r_fbc33b7fc091',1.79887399120589113236e+09,'{"role":"tool","text":"Accepted.","call_id":"call_5afc8d5709494db6a556","final":true,"data":{"approved":true,"findings":[]}}');
INSERT INTO "messages" VALUES(24,'r_f3e9189b8dfe','r_f3e9189b8dfe',1.79887399131461739537e+09,'{"role":"user","text":"Stop unknown users from logging in with no password"}');
INSERT INTO "messages" VALUES(25,'r_f3e9189b8dfe','r_f3e9189b8dfe',1.79887399132313251497e+09,'{"role":"assistant","calls":[{"id":"call_2f5133bec28e415dbfe4","name":"edit","arguments":{"path":"auth.py","edits":[{"oldText":"users.get(name) == password","newText":"name in users and users[name] == password"}]}}],"usage":{"input":1243,"output":10,"cache_read":0,"cache_write":0,"cost":0.003879},"model":"lab/scripted","origin":"lab/scripted 4f49256b644a7c6690834b6686a8462c"}');
INSERT INTO "messages" VALUES(26,'r_fbcfaad9ebb9','r_fbcfaad9ebb9',1.79887399132673168186e+09,'{"role":"user","text":"Let callers choose the tax rate"}');
INSERT INTO "messages" VALUES(27,'r_f3e9189b8dfe','r_f3e9189b8dfe',1.79887399132753801342e+09,'{"role":"tool","text":"Made 1 edit to auth.py.","call_id":"call_2f5133bec28e415dbfe4","wrote":"/home/state/workspaces/7754313060f7/b4265db2/tree/retinue-demo-mux01z7o/auth.py"}');
INSERT INTO "messages" VALUES(28,'r_fbcfaad9ebb9','r_fbcfaad9ebb9',1.79887399134176802629e+09,'{"role":"assistant","calls":[{"id":"call_27b7f2892c094b459c5e","name":"edit","arguments":{"path":"prices.py","edits":[{"oldText":"with_tax(amount):\n    return round(amount * (1 + TAX)","newText":"with_tax(amount, rate):\n    return round(amount * (1 + rate)"}]}}],"usage":{"input":1238,"output":10,"cache_read":0,"cache_write":0,"cost":0.003864},"model":"lab/scripted","origin":"lab/scripted 4f49256b644a7c6690834b6686a8462c"}');
INSERT INTO "messages" VALUES(29,'r_fbcfaad9ebb9','r_fbcfaad9ebb9',1.79887399134472465516e+09,'{"role":"tool","text":"Made 1 edit to prices.py.","call_id":"call_27b7f2892c094b459c5e","wrote":"/home/state/workspaces/7754313060f7/e6eb301c/tree/retinue-demo-mux01z7o/prices.py"}');
INSERT INTO "messages" VALUES(30,'r_f3e9189b8dfe','r_f3e9189b8dfe',1.79887399138754725457e+09,'{"role":"assistant","text":"log_in now needs the name to exist.","usage":{"input":1337,"output":3,"cache_read":0,"cache_write":0,"cost":0.004056},"model":"lab/scripted","origin":"lab/scripted 4f49256b644a7c6690834b6686a8462c"}');
INSERT INTO "messages" VALUES(31,'r_fbcfaad9ebb9','r_fbcfaad9ebb9',1.79887399139800906178e+09,'{"role":"assistant","text":"with_tax now takes a rate.","usage":{"input":1345,"output":2,"cache_read":0,"cache_write":0,"cost":0.004065},"model":"lab/scripted","origin":"lab/scripted 4f49256b644a7c6690834b6686a8462c"}');
INSERT INTO "messages" VALUES(32,'r_fbcfaad9ebb9','r_fbcfaad9ebb9',1.79887399208106756208e+09,'{"role":"user","text":"Your work did not pass this check: `/usr/bin/python -B -m unittest -q`\n\n======================================================================\nERROR: test_tax (test_prices.Prices.test_tax)\n----------------------------------------------------------------------\nTraceback (most recent call last):\n  File \"/home/state/workspaces/7754313060f7/e6eb301c/tree/retinue-demo-mux01z7o/test_prices.py\", line 11, in test_tax\n    self.assertEqual(with_tax(10), 12)\n                     ^^^^^^^^^^^^\nTypeError: with_tax() missing 1 required positional argument: ''rate''\n\n----------------------------------------------------------------------\nRan 2 tests in 0.000s\n\nFAILED (errors=1)\n\n[Exit status 1.]\n\nYour files now also hold any changes that others made meanwhile. Find the cause and fix it, without weakening the check or undoing their work. Then answer again, for the whole task.","kind":"renewal"}');
INSERT INTO "messages" VALUES(33,'r_fbcfaad9ebb9','r_fbcfaad9ebb9',1.79887399211079049114e+09,'{"role":"assistant","calls":[{"id":"call_52992965beee421381ee","name":"edit","arguments":{"path":"prices.py","edits":[{"oldText":"amount, rate)","newText":"amount, rate=TAX)"}]}}],"usage":{"input":1599,"output":10,"cache_read":0,"cache_write":0,"cost":0.004947},"model":"lab/scripted","origin":"lab/scripted 4f49256b644a7c6690834b6686a8462c"}');
INSERT INTO "messages" VALUES(34,'r_fbcfaad9ebb9','r_fbcfaad9ebb9',1.79887399211303901673e+09,'{"role":"tool","text":"Made 1 edit to prices.py.","call_id":"call_52992965beee421381ee","wrote":"/home/state/workspaces/7754313060f7/e6eb301c/tree/retinue-demo-mux01z7o/prices.py"}');
INSERT INTO "messages" VALUES(35,'r_fbcfaad9ebb9','r_fbcfaad9ebb9',1.79887399211679029466e+09,'{"role":"assistant","text":"with_tax now takes a rate. The tests showed that it needs a default, so it has one.","usage":{"input":1684,"output":6,"cache_read":0,"cache_write":0,"cost":0.005142},"model":"lab/scripted","origin":"lab/scripted 4f49256b644a7c6690834b6686a8462c"}');
INSERT INTO "messages" VALUES(36,'r_4b8f3382aae4','r_4b8f3382aae4',1.79887399249922561644e+09,'{"role":"user","text":"Task: Look"}');
INSERT INTO "messages" VALUES(37,'r_4b8f3382aae4','r_4b8f3382aae4',1.79887399250265598293e+09,'{"role":"assistant","text":"done","usage":{"input":730,"output":1,"cache_read":0,"cache_write":0,"cost":0.002205},"model":"lab/scripted","origin":"lab/scripted 252fb288b0ac73bcc12ef441930916ba"}');
INSERT INTO "messages" VALUES(38,'r_312c1cf5250a','r_312c1cf5250a',1.79887399253393888472e+09,'{"role":"user","text":"Plan\n\nYou are task-1 in a team, and you report to Main. `hub` reaches the others by these names.\n<peer_roster>\nMain\n</peer_roster>"}');
INSERT INTO "messages" VALUES(39,'r_312c1cf5250a','r_312c1cf5250a',1.79887399253671216962e+09,'{"role":"assistant","calls":[{"id":"call_17b249e28f634caa8b34","name":"goal","arguments":{"op":"create","objective":"Ship"}}],"usage":{"input":1571,"output":10,"cache_read":0,"cache_write":0,"cost":0.004863},"model":"lab/scripted","origin":"lab/scripted 781f1703fdb0ce416e2593a6709a7d4a"}');
INSERT INTO "messages" VALUES(40,'r_312c1cf5250a','r_312c1cf5250a',1.79887399253817081455e+09,'{"role":"tool","text":"Goal (active): Ship","call_id":"call_17b249e28f634caa8b34"}');
INSERT INTO "messages" VALUES(41,'r_312c1cf5250a','r_312c1cf5250a',1.79887399258455061915e+09,'{"role":"assistant","calls":[{"id":"call_bc3e2ea7678c45aebc77","name":"todo","arguments":{"op":"add","items":[{"title":"Paint"}]}}],"usage":{"input":1640,"output":10,"cache_read":0,"cache_write":0,"cost":0.00507},"model":"lab/scripted","origin":"lab/scripted 781f1703fdb0ce416e2593a6709a7d4a"}');
INSERT INTO "messages" VALUES(42,'r_312c1cf5250a','r_312c1cf5250a',1.79887399258503413203e+09,'{"role":"tool","text":"Added task-f1e5ff.","call_id":"call_bc3e2ea7678c45aebc77"}');
INSERT INTO "messages" VALUES(43,'r_312c1cf5250a','r_312c1cf5250a',1.79887399258837556844e+09,'{"role":"assistant","calls":[{"id":"call_03336629606b468898df","name":"hub","arguments":{"op":"send","to":"Main","message":"Hello"}}],"usage":{"input":1711,"output":10,"cache_read":0,"cache_write":0,"cost":0.005283},"model":"lab/scripted","origin":"lab/scripted 781f1703fdb0ce416e2593a6709a7d4a"}');
INSERT INTO "messages" VALUES(44,'r_312c1cf5250a','r_312c1cf5250a',1.79887399259106469154e+09,'{"role":"tool","text":"Message sent to Main.","call_id":"call_03336629606b468898df"}');
INSERT INTO "messages" VALUES(45,'r_312c1cf5250a','r_312c1cf5250a',1.79887399263643121718e+09,'{"role":"assistant","calls":[{"id":"call_05b4d35d90a24dba9b52","name":"yield","arguments":{"text":"Planned."}}],"usage":{"input":1784,"output":10,"cache_read":0,"cache_write":0,"cost":0.005502},"model":"lab/scripted","origin":"lab/scripted 781f1703fdb0ce416e2593a6709a7d4a"}');
INSERT INTO "messages" VALUES(46,'r_312c1cf5250a','r_312c1cf5250a',1.79887399263666844365e+09,'{"role":"tool","text":"Delivered.","call_id":"call_05b4d35d90a24dba9b52","final":true,"data":"Planned."}');
INSERT INTO "messages" VALUES(47,'r_970425d52e27','r_970425d52e27',1.79887399263964509969e+09,'{"role":"user","text":"Ask"}');
INSERT INTO "messages" VALUES(48,'r_970425d52e27','r_970425d52e27',1.79887399265384554866e+09,'{"role":"assistant","calls":[{"id":"call_1363e8f797ea46da8882","name":"ask_parent","arguments":{"question":"Which port?"}}],"usage":{"input":816,"output":10,"cache_read":0,"cache_write":0,"cost":0.002598},"model":"lab/scripted","origin":"lab/scripted 537f88d4cba6df71887a74522835622f"}');
CREATE TABLE misfires (
        seq INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        host TEXT NOT NULL,
        tool TEXT NOT NULL,
        phase TEXT NOT NULL,
        message TEXT NOT NULL,
        shape TEXT NOT NULL
    );
CREATE TABLE pruned_usage (
        day TEXT NOT NULL,
        model TEXT NOT NULL,
        profile TEXT NOT NULL,
        state TEXT NOT NULL,
        tasks INTEGER NOT NULL,
        turns INTEGER NOT NULL,
        input INTEGER NOT NULL,
        output INTEGER NOT NULL,
        cache_read INTEGER NOT NULL,
        cache_write INTEGER NOT NULL,
        cost REAL,
        seconds REAL NOT NULL,
        PRIMARY KEY (day, model, profile, state)
    );
CREATE TABLE reports (run TEXT PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO "reports" VALUES('r_20591cf4282f','{"output":"auth.py:3: SECRET = os.environ.get(\"SHOP_SECRET\", \"dev\")\nprices.py:3: TAX = float(os.environ.get(\"SHOP_TAX\", \"0.2\"))"}');
INSERT INTO "reports" VALUES('r_fd5e073733f5','{"output":"log_in (auth.py:6) checks the password, and sign (auth.py:10) makes the token."}');
INSERT INTO "reports" VALUES('r_550d965cf07a','{}');
INSERT INTO "reports" VALUES('r_a05c4c4b66b8','{"output":"total() skipped the first price. After the fix, the tests print:\nRan 2 tests in 0.000s\n\nOK\n","files":["prices.py"]}');
INSERT INTO "reports" VALUES('r_fbc33b7fc091','{"data":{"approved":true,"findings":[]}}');
INSERT INTO "reports" VALUES('r_838e81c45007','{}');
INSERT INTO "reports" VALUES('r_f3e9189b8dfe','{"output":"log_in now needs the name to exist.","files":["auth.py"],"landing":"applied","work":{"start":{"base":"188cfc1f1cc8758eae374c7262fb71eb0611cacb","head":"083612f4d00c1169452e24376b8c0fc10e0cad9e","tree":"083612f4d00c1169452e24376b8c0fc10e0cad9e"},"base":"188cfc1f1cc8758eae374c7262fb71eb0611cacb","proposal":"083612f4d00c1169452e24376b8c0fc10e0cad9e","landed":true,"captured":true}}');
INSERT INTO "reports" VALUES('r_fbcfaad9ebb9','{"output":"with_tax now takes a rate. The tests showed that it needs a default, so it has one.","files":["prices.py"],"landing":"applied","notes":["sent back for repair: verify failed: `/usr/bin/python -B -m unittest -q`"],"work":{"start":{"base":"d933eb823c4e74dc3ba9b3a5564ea90d4dd20fa4","head":"54a2530a63671f9762ed8e4d90bcee9cebdbd96f","tree":"54a2530a63671f9762ed8e4d90bcee9cebdbd96f"},"base":"d933eb823c4e74dc3ba9b3a5564ea90d4dd20fa4","proposal":"54a2530a63671f9762ed8e4d90bcee9cebdbd96f","landed":true,"captured":true},"repairs":1}');
INSERT INTO "reports" VALUES('r_dfd5f1a71862','{}');
INSERT INTO "reports" VALUES('r_4b8f3382aae4','{"output":"done"}');
INSERT INTO "reports" VALUES('wf_72e55714f059','{"data":"done","workflow":{"path":"/home/state/runs/wf_72e55714f059/script-6ee349b4.js","args":null,"meta":null,"phase":"One","log":[]}}');
INSERT INTO "reports" VALUES('r_312c1cf5250a','{"output":"Planned."}');
INSERT INTO "reports" VALUES('r_544f58887a85','{}');
INSERT INTO "reports" VALUES('r_970425d52e27','{}');
INSERT INTO "reports" VALUES('r_7555b3583999','{}');
CREATE TABLE runs (
        id TEXT NOT NULL UNIQUE,
        parent TEXT,
        root TEXT NOT NULL,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        title TEXT NOT NULL,
        cwd TEXT NOT NULL,
        host TEXT NOT NULL,
        owner TEXT NOT NULL,
        agent TEXT,
        session TEXT,
        -- Its name in its host's team.
        member TEXT,
        -- How a dynamic parent knows it again. One that the parent no longer wants is left out of its results.
        key TEXT,
        superseded INTEGER NOT NULL DEFAULT 0,
        -- How many results the parent had had before this one.
        position INTEGER,
        phase TEXT,
        writes INTEGER NOT NULL DEFAULT 0,
        profile TEXT,
        model TEXT,
        -- The working tree that it may write to, and who shares that right.
        claim TEXT,
        holder TEXT NOT NULL,
        state TEXT NOT NULL,
        reason TEXT,
        -- What anyone may ask of it: a pause, or the state to stop in.
        paused INTEGER NOT NULL DEFAULT 0,
        stop TEXT,
        -- Whether its agent would still read a steer.
        listening INTEGER NOT NULL DEFAULT 1,
        -- For a settled run that a host or an agent started: they have not had the result.
        unread INTEGER NOT NULL DEFAULT 0,
        holds_work INTEGER NOT NULL DEFAULT 0,
        created REAL NOT NULL,
        started REAL,
        finished REAL,
        -- Totals, which include every descendant's. A null cost is unknown.
        turns INTEGER NOT NULL DEFAULT 0,
        input INTEGER NOT NULL DEFAULT 0,
        output INTEGER NOT NULL DEFAULT 0,
        cache_read INTEGER NOT NULL DEFAULT 0,
        cache_write INTEGER NOT NULL DEFAULT 0,
        cost REAL DEFAULT 0,
        seq INTEGER PRIMARY KEY
    );
INSERT INTO "runs" VALUES('r_550d965cf07a',NULL,'r_550d965cf07a','batch','batch','Map the auth flow (and 1 more)','/project','python in /project','24610-2aca542e',NULL,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,NULL,'24610-2aca542e','completed',NULL,0,NULL,1,0,0,1.79887399009471797943e+09,1.79887399009565353389e+09,1.79887399075745677947e+09,5,4463,43,0,0,0.014034,1);
INSERT INTO "runs" VALUES('r_fd5e073733f5','r_550d965cf07a','r_550d965cf07a','agent','task-1','Map the auth flow','/project','python in /project','24610-2aca542e','r_fd5e073733f5',NULL,NULL,NULL,0,NULL,NULL,0,'explore','lab/scripted',NULL,'24610-2aca542e','completed',NULL,0,NULL,0,0,0,1.79887399009473776816e+09,1.79887399010203146939e+09,1.79887399075574064256e+09,3,2718,25,0,0,0.008529,2);
INSERT INTO "runs" VALUES('r_20591cf4282f','r_550d965cf07a','r_550d965cf07a','agent','task-2','List every place that reads the environment','/project','python in /project','24610-2aca542e','r_20591cf4282f',NULL,NULL,NULL,0,NULL,NULL,0,'explore','lab/scripted',NULL,'24610-2aca542e','completed',NULL,0,NULL,0,0,0,1.79887399009475946421e+09,1.7988739906090116501e+09,1798873990.71297,2,1745,18,0,0,5.50499999999999947708e-03,3);
INSERT INTO "runs" VALUES('r_838e81c45007',NULL,'r_838e81c45007','batch','batch','Fix the failing test (and 1 more)','/project','python in /project','24610-2aca542e',NULL,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,NULL,'24610-2aca542e','completed',NULL,0,NULL,1,0,0,1.7988739908596940041e+09,1.79887399086122846602e+09,1.79887399120643258097e+09,6,7824,56,0,0,0.024312,4);
INSERT INTO "runs" VALUES('r_a05c4c4b66b8','r_838e81c45007','r_838e81c45007','agent','fix','Fix the failing test','/project','python in /project','24610-2aca542e','r_a05c4c4b66b8',NULL,NULL,NULL,0,NULL,NULL,1,'task','lab/scripted','/project','24610-2aca542e','completed',NULL,0,NULL,0,0,0,1.79887399085970258708e+09,1.7988739908616406917e+09,1.79887399118248772619e+09,4,5601,36,0,0,0.017343,5);
INSERT INTO "runs" VALUES('r_fbc33b7fc091','r_838e81c45007','r_838e81c45007','agent','review','Review the fix','/project','python in /project','24610-2aca542e','r_fbc33b7fc091',NULL,NULL,NULL,0,NULL,NULL,0,'reviewer','lab/scripted',NULL,'24610-2aca542e','completed',NULL,0,NULL,0,0,0,1.79887399085971260064e+09,1.79887399118278455733e+09,1.7988739912061941624e+09,2,2223,20,0,0,6.96899999999999950062e-03,6);
INSERT INTO "runs" VALUES('r_dfd5f1a71862',NULL,'r_dfd5f1a71862','batch','batch','Stop unknown users from logging in with no password (and 1 more)','/project','python in /project','24610-2aca542e',NULL,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,NULL,'24610-2aca542e','completed',NULL,0,NULL,1,0,0,1.79887399121649622915e+09,1.79887399121700692176e+09,1.79887399241121768954e+09,6,8446,41,0,0,0.025953,7);
INSERT INTO "runs" VALUES('r_f3e9189b8dfe','r_dfd5f1a71862','r_dfd5f1a71862','agent','task-1','Stop unknown users from logging in with no password','/project','python in /project','24610-2aca542e','r_f3e9189b8dfe',NULL,NULL,NULL,0,NULL,NULL,1,'task','lab/scripted',NULL,'24610-2aca542e','completed',NULL,0,NULL,0,0,0,1.79887399121650266645e+09,1.7988739912420651912e+09,1.79887399178605961796e+09,2,2580,13,0,0,0.007935,8);
INSERT INTO "runs" VALUES('r_fbcfaad9ebb9','r_dfd5f1a71862','r_dfd5f1a71862','agent','task-2','Let callers choose the tax rate','/project','python in /project','24610-2aca542e','r_fbcfaad9ebb9',NULL,NULL,NULL,0,NULL,NULL,1,'task','lab/scripted',NULL,'24610-2aca542e','completed',NULL,0,NULL,0,0,0,1.79887399121651196482e+09,1.79887399124830126766e+09,1.79887399241094064717e+09,4,5866,28,0,0,0.018018,9);
INSERT INTO "runs" VALUES('wf_72e55714f059',NULL,'wf_72e55714f059','workflow','workflow','workflow: phase("One"); return await agent("Look", {agent: "explore"})','/project','python in /project','24610-2aca542e',NULL,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,NULL,'24610-2aca542e','completed',NULL,0,NULL,1,0,0,1.79887399245541572574e+09,1.79887399246117234228e+09,1.79887399251036882402e+09,1,730,1,0,0,0.002205,10);
INSERT INTO "runs" VALUES('r_4b8f3382aae4','wf_72e55714f059','wf_72e55714f059','agent','agent-1','Look','/project','python in /project','24610-2aca542e','r_4b8f3382aae4',NULL,NULL,'81968d4d4473262be496a7e30f35a16c-1',0,0,'One',0,'explore','lab/scripted',NULL,'24610-2aca542e','completed',NULL,0,NULL,0,0,0,1.79887399249858593946e+09,1.79887399249909520149e+09,1.79887399250302338596e+09,1,730,1,0,0,0.002205,11);
INSERT INTO "runs" VALUES('r_544f58887a85',NULL,'r_544f58887a85','batch','batch','Plan','/project','python in /project','24610-2aca542e',NULL,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,NULL,'24610-2aca542e','completed',NULL,0,NULL,1,0,0,1.79887399252033185963e+09,1.79887399252439451218e+09,1.79887399263724708561e+09,4,6706,40,0,0,0.020718,12);
INSERT INTO "runs" VALUES('r_312c1cf5250a','r_544f58887a85','r_544f58887a85','agent','task-1','Plan','/project','python in /project','24610-2aca542e','r_312c1cf5250a',NULL,'task-1',NULL,0,NULL,NULL,0,'explore','lab/scripted',NULL,'24610-2aca542e','completed',NULL,0,NULL,1,1,0,1.79887399252039957044e+09,1.79887399253376841544e+09,1.79887399263689303397e+09,4,6706,40,0,0,0.020718,13);
INSERT INTO "runs" VALUES('r_7555b3583999',NULL,'r_7555b3583999','batch','batch','Ask','/project','python in /project','24610-2aca542e',NULL,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,NULL,'24610-2aca542e','interrupted','interrupted on request',0,'interrupted',1,0,0,1.79887399263881134986e+09,1.79887399263925719262e+09,1.79887399266121435163e+09,1,816,10,0,0,0.002598,14);
INSERT INTO "runs" VALUES('r_970425d52e27','r_7555b3583999','r_7555b3583999','agent','task-1','Ask','/project','python in /project','24610-2aca542e','r_970425d52e27',NULL,NULL,NULL,0,NULL,NULL,0,'explore','lab/scripted',NULL,'24610-2aca542e','interrupted','interrupted on request',0,'interrupted',1,0,0,1.79887399263881611827e+09,1.79887399263952779768e+09,1.79887399266044712073e+09,1,816,10,0,0,0.002598,15);
CREATE TABLE secrets (agent TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (agent, value));
CREATE TABLE specs (run TEXT PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO "specs" VALUES('r_550d965cf07a','{"type":"program","budget":{},"terms":{"questions":true,"on":"local"}}');
INSERT INTO "specs" VALUES('r_fd5e073733f5','{"type":"agent","prompt":"Map the auth flow","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nAnswer a question about this codebase. You can only read.\n\nSearch before you read, try more than one spelling of a name, and make independent calls in the same turn. Follow the code itself, not what its names or comments promise. Stop when you can answer.\n\nGive the answer first, then the evidence as `path:line`. Keep what you saw apart from what you infer. If you were asked for every case, say how you searched.\n\nYour working directory is /project. Paths are relative to it.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"explore","cwd":"/project","root":"/project","furnishing":{},"verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('r_20591cf4282f','{"type":"agent","prompt":"List every place that reads the environment","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nAnswer a question about this codebase. You can only read.\n\nSearch before you read, try more than one spelling of a name, and make independent calls in the same turn. Follow the code itself, not what its names or comments promise. Stop when you can answer.\n\nGive the answer first, then the evidence as `path:line`. Keep what you saw apart from what you infer. If you were asked for every case, say how you searched.\n\nYour working directory is /project. Paths are relative to it.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"explore","cwd":"/project","root":"/project","furnishing":{},"verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('r_838e81c45007','{"type":"program","budget":{},"terms":{"questions":true,"on":"local"}}');
INSERT INTO "specs" VALUES('r_a05c4c4b66b8','{"type":"agent","prompt":"Fix the failing test","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nDo the task that you were given, all of it and nothing beyond it.\n\n- Read the code that you will touch, and its callers, before you change it. Follow the conventions that you find there.\n- Others may be working in this tree. Leave changes that are not yours alone, and do not commit, push, stash or reset unless the task says to.\n- Check your work by running the narrowest test or command that would show it to be wrong.\n- You cannot ask for clarification unless you have a tool for it. Take the most reasonable reading, and state it.\n\nFinish with the outcome first, then the files that you changed, how you checked them, and anything left undone.\n\nYour working directory is /project. Paths are relative to it.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git","edit","write","bash"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"task","cwd":"/project","root":"/project","furnishing":{},"verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('r_fbc33b7fc091','{"type":"agent","prompt":"Review the fix","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nReview what you were given. If that is not named, review the uncommitted changes: `git diff HEAD`, and the untracked files in `git status`. You can only read.\n\nLook for what would hurt someone: wrong results, lost data, security holes, races, broken callers, unhandled failures, and tests that cannot fail. Read the code around each change. Before you report a defect, find the input or the sequence that triggers it, and check that nothing else already prevents it. Leave out matters of taste.\n\nList findings from most to least serious. For each give `path:line`, the trigger, the harm and the smallest fix. If there are none, say so, and say what you checked. If the task asks for an exact verdict, reply with only that.\n\nYour working directory is /project. Paths are relative to it.\n\nDeliver your result by calling `structured_output`, as your last action. Text alone does not count.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true},{"name":"structured_output","description":"Deliver your result. Call this once, as your last action.","parameters":{"type":"object","properties":{"approved":{"type":"boolean"},"findings":{"type":"array","items":{"type":"string"}}},"required":["approved","findings"]},"read_only":false,"waits":false}],"deliver_with":"structured_output","limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"reviewer","cwd":"/project","root":"/project","schema":{"type":"object","properties":{"approved":{"type":"boolean"},"findings":{"type":"array","items":{"type":"string"}}},"required":["approved","findings"]},"depends_on":["fix"],"furnishing":{},"verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('r_dfd5f1a71862','{"type":"program","budget":{},"terms":{"workspace":"isolated","questions":true,"on":"local"}}');
INSERT INTO "specs" VALUES('r_f3e9189b8dfe','{"type":"agent","prompt":"Stop unknown users from logging in with no password","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nDo the task that you were given, all of it and nothing beyond it.\n\n- Read the code that you will touch, and its callers, before you change it. Follow the conventions that you find there.\n- Others may be working in this tree. Leave changes that are not yours alone, and do not commit, push, stash or reset unless the task says to.\n- Check your work by running the narrowest test or command that would show it to be wrong.\n- You cannot ask for clarification unless you have a tool for it. Take the most reasonable reading, and state it.\n\nFinish with the outcome first, then the files that you changed, how you checked them, and anything left undone.\n\nYour working directory is a private checkout of /project, with its uncommitted work but without most ignored files. The original is closed to you, so use relative paths. When you finish, your changes are merged into it, committed or not.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git","edit","write","bash"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"task","cwd":"/project","root":"/project","workspace":"isolated","furnishing":{},"verify":"/usr/bin/python -B -m unittest -q","verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('r_fbcfaad9ebb9','{"type":"agent","prompt":"Let callers choose the tax rate","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nDo the task that you were given, all of it and nothing beyond it.\n\n- Read the code that you will touch, and its callers, before you change it. Follow the conventions that you find there.\n- Others may be working in this tree. Leave changes that are not yours alone, and do not commit, push, stash or reset unless the task says to.\n- Check your work by running the narrowest test or command that would show it to be wrong.\n- You cannot ask for clarification unless you have a tool for it. Take the most reasonable reading, and state it.\n\nFinish with the outcome first, then the files that you changed, how you checked them, and anything left undone.\n\nYour working directory is a private checkout of /project, with its uncommitted work but without most ignored files. The original is closed to you, so use relative paths. When you finish, your changes are merged into it, committed or not.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git","edit","write","bash"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"task","cwd":"/project","root":"/project","workspace":"isolated","furnishing":{},"verify":"/usr/bin/python -B -m unittest -q","verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('wf_72e55714f059','{"type":"program","budget":{},"terms":{"together":true,"adds_prompts":true,"all_skills":true,"any_model":true,"on":"local"},"options":{"source":"phase(\"One\"); return await agent(\"Look\", {agent: \"explore\"})","path":null,"args":null,"replay_failures":false},"dynamic":true}');
INSERT INTO "specs" VALUES('r_4b8f3382aae4','{"type":"agent","prompt":"Task: Look","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nAnswer a question about this codebase. You can only read.\n\nSearch before you read, try more than one spelling of a name, and make independent calls in the same turn. Follow the code itself, not what its names or comments promise. Stop when you can answer.\n\nGive the answer first, then the evidence as `path:line`. Keep what you saw apart from what you infer. If you were asked for every case, say how you searched.\n\nYour working directory is /project. Paths are relative to it.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git"],"granted":[],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"explore","cwd":"/project","root":"/project","furnishing":{},"verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('r_544f58887a85','{"type":"program","budget":{},"terms":{"together":true,"at_limit":"stop","team":true,"on":"local"}}');
INSERT INTO "specs" VALUES('r_312c1cf5250a','{"type":"agent","prompt":"Plan","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nAnswer a question about this codebase. You can only read.\n\nSearch before you read, try more than one spelling of a name, and make independent calls in the same turn. Follow the code itself, not what its names or comments promise. Stop when you can answer.\n\nGive the answer first, then the evidence as `path:line`. Keep what you saw apart from what you infer. If you were asked for every case, say how you searched.\n\nYour working directory is /project. Paths are relative to it.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git"],"granted":[{"name":"task","description":"Start child agents, each in a fresh context, and get their ids at once. Give `task`, or `tasks` for several. Each may have a `name` (its id for mail), an `agent` (a profile: task, explore, scout, researcher, reviewer, implementer, or the user''s own), a `todoTaskId` to own, and `workspace: \"isolated\"` for edits that are merged back. Their results come to you when they end; `hub` supervises them.","parameters":{"type":"object","properties":{"task":{"type":"string"},"name":{"type":"string"},"agent":{"type":"string"},"description":{"type":"string"},"todoTaskId":{"type":"string"},"workspace":{"type":"string","enum":["isolated","scratch","shared"]},"tasks":{"type":"array","items":{"type":"object","properties":{"task":{"type":"string"},"name":{"type":"string"},"agent":{"type":"string"},"description":{"type":"string"},"todoTaskId":{"type":"string"},"workspace":{"type":"string","enum":["isolated","scratch","shared"]}},"required":["task"]}}}},"read_only":false,"waits":false},{"name":"hub","description":"Work with the other agents. The host is Main. send: `message` to an agent (`to`), which wakes it if it is idle. wait: block for mail (only `from` one sender, if given) or for your jobs (`ids`), up to `timeoutMs`. inbox: read your mail; `peek` leaves it there. list: the roster. read_history: an `agent`''s last `lines`. jobs: their states and output. cancel: the jobs in `ids`.","parameters":{"type":"object","properties":{"op":{"type":"string","enum":["cancel","inbox","jobs","list","read_history","send","wait"]},"to":{"type":"string"},"message":{"type":"string"},"from":{"type":"string"},"timeoutMs":{"type":"number"},"peek":{"type":"boolean"},"agent":{"type":"string"},"lines":{"type":"integer"},"ids":{"type":"array","items":{"type":"string"}}},"required":["op"]},"read_only":false,"waits":true},{"name":"goal","description":"Keep one `objective` that outlasts restarts and a full context: create, show, pause, resume, complete or drop it.","parameters":{"type":"object","properties":{"op":{"type":"string","enum":["complete","create","drop","pause","resume","show"]},"objective":{"type":"string"}},"required":["op"]},"read_only":false,"waits":false},{"name":"todo","description":"The team''s shared graph of work. add: `items`, each with a `title`, and perhaps an `id`, `dependsOn` and an `agent`. list. claim: an `id`, or the next ready item; only one agent gets it. complete, fail, release, remove: an `id`. run: start a job for each pending item, as it becomes ready.","parameters":{"type":"object","properties":{"op":{"type":"string","enum":["add","claim","complete","fail","list","release","remove","run"]},"items":{"type":"array","items":{"type":"object","properties":{"title":{"type":"string","maxLength":20000},"id":{"type":"string"},"dependsOn":{"type":"array","items":{"type":"string"}},"agent":{"type":"string"}},"required":["title"]}},"id":{"type":"string"}},"required":["op"]},"read_only":false,"waits":false},{"name":"yield","description":"Deliver your whole result as `text`, exactly once. It ends your task, and nothing else that you wrote is passed on.","parameters":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]},"read_only":false,"waits":false}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"stop","yields":true,"external":null},"profile":"explore","cwd":"/project","root":"/project","furnishing":{},"verify_seconds":1800.0,"repairs":1,"team":["task","hub","goal","todo","yield"],"rights":{"ceiling":"read","folders":["/project"],"any_command":false}}');
INSERT INTO "specs" VALUES('r_7555b3583999','{"type":"program","budget":{},"terms":{"questions":true,"on":"local"}}');
INSERT INTO "specs" VALUES('r_970425d52e27','{"type":"agent","prompt":"Ask","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nAnswer a question about this codebase. You can only read.\n\nSearch before you read, try more than one spelling of a name, and make independent calls in the same turn. Follow the code itself, not what its names or comments promise. Stop when you can answer.\n\nGive the answer first, then the evidence as `path:line`. Keep what you saw apart from what you infer. If you were asked for every case, say how you searched.\n\nYour working directory is /project. Paths are relative to it.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"explore","cwd":"/project","root":"/project","furnishing":{},"verify_seconds":1800.0,"repairs":1}');
CREATE TABLE spells (run TEXT NOT NULL, at REAL NOT NULL, state TEXT NOT NULL, reason TEXT);
INSERT INTO "spells" VALUES('r_550d965cf07a',1.79887399009565353389e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_fd5e073733f5',1.79887399010203146939e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_20591cf4282f',1.7988739906090116501e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_20591cf4282f',1798873990.71297,'completed',NULL);
INSERT INTO "spells" VALUES('r_fd5e073733f5',1.79887399075574064256e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_550d965cf07a',1.79887399075745677947e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_838e81c45007',1.79887399086122846602e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_a05c4c4b66b8',1.7988739908616406917e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_a05c4c4b66b8',1.79887399118248772619e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_fbc33b7fc091',1.79887399118278455733e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_fbc33b7fc091',1.7988739912061941624e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_838e81c45007',1.79887399120643258097e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_dfd5f1a71862',1.79887399121700692176e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_f3e9189b8dfe',1.7988739912420651912e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_fbcfaad9ebb9',1.79887399124830126766e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_fbcfaad9ebb9',1.7988739914664051533e+09,'waiting','earlier');
INSERT INTO "spells" VALUES('r_f3e9189b8dfe',1.79887399155735039713e+09,'waiting','verify:');
INSERT INTO "spells" VALUES('r_f3e9189b8dfe',1.79887399178605961796e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_fbcfaad9ebb9',1.79887399188523674012e+09,'waiting','verify:');
INSERT INTO "spells" VALUES('r_fbcfaad9ebb9',1.79887399208122062679e+09,'waiting','a');
INSERT INTO "spells" VALUES('r_fbcfaad9ebb9',1.79887399208135366438e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_fbcfaad9ebb9',1.7988739922458183765e+09,'waiting','verify:');
INSERT INTO "spells" VALUES('r_fbcfaad9ebb9',1.79887399241094064717e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_dfd5f1a71862',1.79887399241121768954e+09,'completed',NULL);
INSERT INTO "spells" VALUES('wf_72e55714f059',1.79887399246117234228e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_4b8f3382aae4',1.79887399249909520149e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_4b8f3382aae4',1.79887399250302338596e+09,'completed',NULL);
INSERT INTO "spells" VALUES('wf_72e55714f059',1.79887399251036882402e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_544f58887a85',1.79887399252439451218e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_312c1cf5250a',1.79887399253376841544e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_312c1cf5250a',1.79887399263689303397e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_544f58887a85',1.79887399263724708561e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_7555b3583999',1.79887399263925719262e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_970425d52e27',1.79887399263952779768e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_970425d52e27',1.79887399265514755252e+09,'waiting','question:');
INSERT INTO "spells" VALUES('r_970425d52e27',1.79887399266044712073e+09,'interrupted','interrupted');
INSERT INTO "spells" VALUES('r_7555b3583999',1.79887399266121435163e+09,'interrupted','interrupted');
CREATE TABLE todos (
        host TEXT NOT NULL,
        id TEXT NOT NULL,
        title TEXT NOT NULL,
        depends_on TEXT NOT NULL,
        agent TEXT,
        state TEXT NOT NULL,
        owner TEXT,
        -- The run that holds it, and whether that run's ending decides its own.
        run TEXT,
        settles INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (host, id)
    );
INSERT INTO "todos" VALUES('python in /project','task-f1e5ff','Paint','[]',NULL,'pending',NULL,NULL,0);
CREATE INDEX runs_by_parent ON runs (parent);
CREATE INDEX roots_by_host ON runs (host) WHERE parent IS NULL;
CREATE INDEX runs_by_root ON runs (root);
CREATE INDEX runs_by_agent ON runs (agent);
CREATE INDEX live_runs ON runs (owner) WHERE finished IS NULL;
CREATE INDEX claims ON runs (finished) WHERE claim IS NOT NULL;
CREATE INDEX requests ON runs (owner) WHERE finished IS NULL AND (paused OR stop IS NOT NULL);
CREATE INDEX notices ON runs (host) WHERE unread AND parent IS NULL;
CREATE INDEX members ON runs (host, member) WHERE member IS NOT NULL;
CREATE INDEX sessions ON runs (host, session) WHERE session IS NOT NULL;
CREATE INDEX spells_by_run ON spells (run);
CREATE INDEX messages_by_agent ON messages (agent);
CREATE INDEX mail_by_key ON mail (root, key);
CREATE INDEX mail_by_box ON mail (box, delivered);
CREATE INDEX todos_by_run ON todos (run) WHERE run IS NOT NULL;
CREATE TRIGGER todos_follow_runs AFTER UPDATE OF state ON runs WHEN new.member IS NOT NULL BEGIN
        UPDATE todos SET state = CASE
            WHEN new.state IN ('queued', 'running', 'waiting', 'interrupted') THEN 'claimed'
            WHEN NOT settles OR new.state IN ('cancelled', 'skipped') THEN 'pending'
            WHEN new.state = 'completed' THEN 'completed' ELSE 'failed'
        END WHERE run = new.id; END;
CREATE VIEW calls AS SELECT
        id, kind, host, cwd, title, state, reason, created, finished - created AS seconds,
        (SELECT count(*) FROM runs AS task WHERE task.parent = runs.id) AS tasks,
        turns, input, output, cache_read, cache_write, cost, input + output AS tokens,
        (SELECT json_extract(body, '$.budget.token_budget') FROM specs WHERE run = id) AS token_budget
    FROM runs WHERE parent IS NULL;
CREATE VIEW tasks AS SELECT
        own.id, own.root AS call, own.name, own.profile, own.model, own.state, own.reason, own.created,
        own.started - own.created AS queued_seconds, own.finished - own.started AS seconds, own.turns,
        own.input - coalesce(sum(child.input), 0) AS input,
        own.output - coalesce(sum(child.output), 0) AS output,
        own.cache_read - coalesce(sum(child.cache_read), 0) AS cache_read,
        own.cache_write - coalesce(sum(child.cache_write), 0) AS cache_write,
        own.cost - total(child.cost) AS cost,
        (SELECT coalesce(json_extract(body, '$.workspace'), 'shared') FROM specs WHERE run = own.id) AS workspace,
        (SELECT json_extract(body, '$.landing') FROM reports WHERE run = own.id) AS landing,
        (SELECT json_group_object(tool, uses) FROM (
            SELECT json_extract(value, '$.name') AS tool, count(*) AS uses FROM messages, json_each(body, '$.calls')
            WHERE messages.agent = own.agent AND run = own.id GROUP BY 1
        )) AS tools
    FROM runs AS own LEFT JOIN runs AS child ON child.parent = own.id
    WHERE own.agent IS NOT NULL GROUP BY own.root, own.id;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('messages',48);
COMMIT;
PRAGMA user_version = 1;
PRAGMA application_id = 0;
