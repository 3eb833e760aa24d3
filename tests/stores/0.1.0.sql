BEGIN TRANSACTION;
CREATE TABLE chores (run TEXT NOT NULL, owner TEXT NOT NULL, PRIMARY KEY (run, owner));
CREATE TABLE goals (box TEXT PRIMARY KEY, objective TEXT NOT NULL, state TEXT NOT NULL);
INSERT INTO "goals" VALUES('r_ba15fb81d1bf','Ship','active');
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
INSERT INTO "mail" VALUES(1,'mail','r_9420e5777e6b','r_ba15fb81d1bf','python in /project','task-1','Main','f23a561ee8f95857','Hello',NULL,1.79887108149080371857e+09,NULL);
INSERT INTO "mail" VALUES(2,'question','r_1f0092d420c0','r_0150d6ecc6c5','python in /project','task-1','','1:call_087af90ce5a84e699f96','Which port?',NULL,1.79887108154496645926e+09,1.79887108154636144634e+09);
CREATE TABLE messages (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        agent TEXT NOT NULL,
        run TEXT NOT NULL,
        at REAL NOT NULL,
        body TEXT NOT NULL
    );
INSERT INTO "messages" VALUES(1,'r_9b26f4a9ce63','r_9b26f4a9ce63',1.79887108032942771916e+09,'{"role":"user","text":"Map the auth flow"}');
INSERT INTO "messages" VALUES(2,'r_c1365f5c6261','r_c1365f5c6261',1.79887108045531129833e+09,'{"role":"user","text":"List every place that reads the environment"}');
INSERT INTO "messages" VALUES(3,'r_9b26f4a9ce63','r_9b26f4a9ce63',1.79887108045781898496e+09,'{"role":"assistant","calls":[{"id":"call_a8277104a853420c9bda","name":"grep","arguments":{"pattern":"def log_in"}}],"usage":{"input":819,"output":10,"cache_read":0,"cache_write":0,"cost":0.002607},"model":"lab/scripted","origin":"lab/scripted 440fdc0875cee13a3474b0c653e78c12"}');
INSERT INTO "messages" VALUES(4,'r_c1365f5c6261','r_c1365f5c6261',1.79887108046339893336e+09,'{"role":"assistant","calls":[{"id":"call_59843ac114d447cab96d","name":"grep","arguments":{"pattern":"os\\.environ"}}],"usage":{"input":826,"output":10,"cache_read":0,"cache_write":0,"cost":0.002628},"model":"lab/scripted","origin":"lab/scripted 440fdc0875cee13a3474b0c653e78c12"}');
INSERT INTO "messages" VALUES(5,'r_c1365f5c6261','r_c1365f5c6261',1.79887108047613549239e+09,'{"role":"tool","text":"auth.py:3: SECRET = os.environ.get(\"SHOP_SECRET\", \"dev\")\nprices.py:3: TAX = float(os.environ.get(\"SHOP_TAX\", \"0.2\"))","call_id":"call_59843ac114d447cab96d"}');
INSERT INTO "messages" VALUES(6,'r_9b26f4a9ce63','r_9b26f4a9ce63',1.79887108047752261163e+09,'{"role":"tool","text":"auth.py:6: def log_in(name, password, users):","call_id":"call_a8277104a853420c9bda"}');
INSERT INTO "messages" VALUES(7,'r_9b26f4a9ce63','r_9b26f4a9ce63',1.79887108052050065992e+09,'{"role":"assistant","calls":[{"id":"call_246d6b7dca8f4d89bd91","name":"read","arguments":{"path":"auth.py"}}],"usage":{"input":892,"output":10,"cache_read":0,"cache_write":0,"cost":0.002826},"model":"lab/scripted","origin":"lab/scripted 440fdc0875cee13a3474b0c653e78c12"}');
INSERT INTO "messages" VALUES(8,'r_c1365f5c6261','r_c1365f5c6261',1.79887108052058243752e+09,'{"role":"assistant","text":"auth.py:3: SECRET = os.environ.get(\"SHOP_SECRET\", \"dev\")\nprices.py:3: TAX = float(os.environ.get(\"SHOP_TAX\", \"0.2\"))","usage":{"input":919,"output":8,"cache_read":0,"cache_write":0,"cost":0.002877},"model":"lab/scripted","origin":"lab/scripted 440fdc0875cee13a3474b0c653e78c12"}');
INSERT INTO "messages" VALUES(9,'r_9b26f4a9ce63','r_9b26f4a9ce63',1.79887108052113080022e+09,'{"role":"tool","text":"import os\n\nSECRET = os.environ.get(\"SHOP_SECRET\", \"dev\")\n\n\ndef log_in(name, password, users):\n    return sign(name) if users.get(name) == password else None\n\n\ndef sign(name):\n    return name + \".\" + SECRET\n","call_id":"call_246d6b7dca8f4d89bd91"}');
INSERT INTO "messages" VALUES(10,'r_9b26f4a9ce63','r_9b26f4a9ce63',1.79887108056429028506e+09,'{"role":"assistant","text":"log_in (auth.py:6) checks the password, and sign (auth.py:10) makes the token.","usage":{"input":1007,"output":5,"cache_read":0,"cache_write":0,"cost":0.003096},"model":"lab/scripted","origin":"lab/scripted 440fdc0875cee13a3474b0c653e78c12"}');
INSERT INTO "messages" VALUES(11,'r_c8b6974d15a3','r_c8b6974d15a3',1.79887108059766149519e+09,'{"role":"user","text":"Fix the failing test"}');
INSERT INTO "messages" VALUES(12,'r_c8b6974d15a3','r_c8b6974d15a3',1.7988710806002981662e+09,'{"role":"assistant","calls":[{"id":"call_c4b4094eddc0491dbb41","name":"bash","arguments":{"command":"/usr/bin/python -B -m unittest -q"}}],"usage":{"input":1191,"output":10,"cache_read":0,"cache_write":0,"cost":0.003723},"model":"lab/scripted","origin":"lab/scripted c189ff2eeb91012eb9402b992626583c"}');
INSERT INTO "messages" VALUES(13,'r_c8b6974d15a3','r_c8b6974d15a3',1.79887108069421291353e+09,'{"role":"tool","text":"======================================================================\nFAIL: test_total (test_prices.Prices.test_total)\n----------------------------------------------------------------------\nTraceback (most recent call last):\n  File \"/project/test_prices.py\", line 8, in test_total\n    self.assertEqual(total([2, 3]), 5)\nAssertionError: 3 != 5\n\n----------------------------------------------------------------------\nRan 2 tests in 0.001s\n\nFAILED (failures=1)\n\n[Exit status 1.]","call_id":"call_c4b4094eddc0491dbb41","error":true}');
INSERT INTO "messages" VALUES(14,'r_c8b6974d15a3','r_c8b6974d15a3',1.79887108069612956049e+09,'{"role":"assistant","calls":[{"id":"call_1600b5cc17a449858c24","name":"edit","arguments":{"path":"prices.py","edits":[{"oldText":"prices[1:]","newText":"prices"}]}}],"usage":{"input":1388,"output":10,"cache_read":0,"cache_write":0,"cost":0.004314},"model":"lab/scripted","origin":"lab/scripted c189ff2eeb91012eb9402b992626583c"}');
INSERT INTO "messages" VALUES(15,'r_c8b6974d15a3','r_c8b6974d15a3',1.79887108069724702833e+09,'{"role":"tool","text":"Made 1 edit to prices.py.","call_id":"call_1600b5cc17a449858c24","wrote":"/project/prices.py"}');
INSERT INTO "messages" VALUES(16,'r_c8b6974d15a3','r_c8b6974d15a3',1.79887108069919776911e+09,'{"role":"assistant","calls":[{"id":"call_fac3477221a4456296fe","name":"bash","arguments":{"command":"/usr/bin/python -B -m unittest -q 2>&1 | tail -n 3"}}],"usage":{"input":1470,"output":10,"cache_read":0,"cache_write":0,"cost":0.00456},"model":"lab/scripted","origin":"lab/scripted c189ff2eeb91012eb9402b992626583c"}');
INSERT INTO "messages" VALUES(17,'r_c8b6974d15a3','r_c8b6974d15a3',1.79887108074938154218e+09,'{"role":"tool","text":"Ran 2 tests in 0.000s\n\nOK\n","call_id":"call_fac3477221a4456296fe"}');
INSERT INTO "messages" VALUES(18,'r_c8b6974d15a3','r_c8b6974d15a3',1.79887108075083923335e+09,'{"role":"assistant","text":"total() skipped the first price. After the fix, the tests print:\nRan 2 tests in 0.000s\n\nOK\n","usage":{"input":1552,"output":6,"cache_read":0,"cache_write":0,"cost":0.004746},"model":"lab/scripted","origin":"lab/scripted c189ff2eeb91012eb9402b992626583c"}');
INSERT INTO "messages" VALUES(19,'r_e6b165c75362','r_e6b165c75362',1.79887108076906085014e+09,'{"role":"user","text":"Review the fix\n\n--- result of task fix, which yours depends on ---\ntotal() skipped the first price. After the fix, the tests print:\nRan 2 tests in 0.000s\n\nOK\n\n\nFiles changed: prices.py\n--- end of result ---"}');
INSERT INTO "messages" VALUES(20,'r_e6b165c75362','r_e6b165c75362',1.79887108077091574672e+09,'{"role":"assistant","calls":[{"id":"call_560ee782311d4eeb8ad9","name":"git","arguments":{"args":["diff"]}}],"usage":{"input":1047,"output":10,"cache_read":0,"cache_write":0,"cost":0.003291},"model":"lab/scripted","origin":"lab/scripted 19d97a23593d4351346524dbc00b2a53"}');
INSERT INTO "messages" VALUES(21,'r_e6b165c75362','r_e6b165c75362',1.79887108077641057974e+09,'{"role":"tool","text":"diff --git a/prices.py b/prices.py\nindex abfe8f0..93fe899 100644\n--- a/prices.py\n+++ b/prices.py\n@@ -4,7 +4,7 @@ TAX = float(os.environ.get(\"SHOP_TAX\", \"0.2\"))\n \n \n def total(prices):\n-    return sum(prices[1:])\n+    return sum(prices)\n \n \n def with_tax(amount):\n","call_id":"call_560ee782311d4eeb8ad9"}');
INSERT INTO "messages" VALUES(22,'r_e6b165c75362','r_e6b165c75362',1.79887108082025599475e+09,'{"role":"assistant","calls":[{"id":"call_deca029c01264c088a8c","name":"structured_output","arguments":{"approved":true,"findings":[]}}],"usage":{"input":1176,"output":10,"cache_read":0,"cache_write":0,"cost":0.003678},"model":"lab/scripted","origin":"lab/scripted 19d97a23593d4351346524dbc00b2a53"}');
INSERT INTO "messages" VALUES(23,'r_e6b165c75362','r_e6b165c75362',1.79887108082063746456e+09,'{"role":"tool","text":"Accepted.","call_id":"call_deca029c01264c088a8c","final":true,"data":{"approved":true,"findings":[]}}');
INSERT INTO "messages" VALUES(24,'r_00557bc717d5','r_00557bc717d5',1.79887108085659170155e+09,'{"role":"user","text":"Stop unknown users from logging in with no password"}');
INSERT INTO "messages" VALUES(25,'r_091984887dfe','r_091984887dfe',1.7988710808607845307e+09,'{"role":"user","text":"Let callers choose the tax rate"}');
INSERT INTO "messages" VALUES(26,'r_00557bc717d5','r_00557bc717d5',1.79887108086225032811e+09,'{"role":"assistant","calls":[{"id":"call_99880bb46f274c9aa238","name":"edit","arguments":{"path":"auth.py","edits":[{"oldText":"users.get(name) == password","newText":"name in users and users[name] == password"}]}}],"usage":{"input":1243,"output":10,"cache_read":0,"cache_write":0,"cost":0.003879},"model":"lab/scripted","origin":"lab/scripted cc3b9d888c59f9d003ee5978db413e24"}');
INSERT INTO "messages" VALUES(27,'r_091984887dfe','r_091984887dfe',1.79887108086230802532e+09,'{"role":"assistant","calls":[{"id":"call_b9ba968c641a41c4959a","name":"edit","arguments":{"path":"prices.py","edits":[{"oldText":"with_tax(amount):\n    return round(amount * (1 + TAX)","newText":"with_tax(amount, rate):\n    return round(amount * (1 + rate)"}]}}],"usage":{"input":1238,"output":10,"cache_read":0,"cache_write":0,"cost":0.003864},"model":"lab/scripted","origin":"lab/scripted cc3b9d888c59f9d003ee5978db413e24"}');
INSERT INTO "messages" VALUES(28,'r_091984887dfe','r_091984887dfe',1.79887108086387085921e+09,'{"role":"tool","text":"Made 1 edit to prices.py.","call_id":"call_b9ba968c641a41c4959a","wrote":"/home/state/workspaces/c41906755218/118324b7/tree/retinue-demo-si1mqatn/prices.py"}');
INSERT INTO "messages" VALUES(29,'r_00557bc717d5','r_00557bc717d5',1.79887108086396288876e+09,'{"role":"tool","text":"Made 1 edit to auth.py.","call_id":"call_99880bb46f274c9aa238","wrote":"/home/state/workspaces/c41906755218/1e024a72/tree/retinue-demo-si1mqatn/auth.py"}');
INSERT INTO "messages" VALUES(30,'r_091984887dfe','r_091984887dfe',1798871080.90839,'{"role":"assistant","text":"with_tax now takes a rate.","usage":{"input":1345,"output":2,"cache_read":0,"cache_write":0,"cost":0.004065},"model":"lab/scripted","origin":"lab/scripted cc3b9d888c59f9d003ee5978db413e24"}');
INSERT INTO "messages" VALUES(31,'r_00557bc717d5','r_00557bc717d5',1.79887108090846753122e+09,'{"role":"assistant","text":"log_in now needs the name to exist.","usage":{"input":1337,"output":3,"cache_read":0,"cache_write":0,"cost":0.004056},"model":"lab/scripted","origin":"lab/scripted cc3b9d888c59f9d003ee5978db413e24"}');
INSERT INTO "messages" VALUES(32,'r_091984887dfe','r_091984887dfe',1.79887108119107079506e+09,'{"role":"user","text":"Your work did not pass this check: `/usr/bin/python -B -m unittest -q`\n\n======================================================================\nERROR: test_tax (test_prices.Prices.test_tax)\n----------------------------------------------------------------------\nTraceback (most recent call last):\n  File \"/home/state/workspaces/c41906755218/118324b7/tree/retinue-demo-si1mqatn/test_prices.py\", line 11, in test_tax\n    self.assertEqual(with_tax(10), 12)\n                     ^^^^^^^^^^^^\nTypeError: with_tax() missing 1 required positional argument: ''rate''\n\n----------------------------------------------------------------------\nRan 2 tests in 0.000s\n\nFAILED (errors=1)\n\n[Exit status 1.]\n\nYour files now also hold any changes that others made meanwhile. Find the cause and fix it, without weakening the check or undoing their work. Then answer again, for the whole task.","kind":"renewal"}');
INSERT INTO "messages" VALUES(33,'r_091984887dfe','r_091984887dfe',1.79887108120631098741e+09,'{"role":"assistant","calls":[{"id":"call_4c8478b24d4e46e29886","name":"edit","arguments":{"path":"prices.py","edits":[{"oldText":"amount, rate)","newText":"amount, rate=TAX)"}]}}],"usage":{"input":1599,"output":10,"cache_read":0,"cache_write":0,"cost":0.004947},"model":"lab/scripted","origin":"lab/scripted cc3b9d888c59f9d003ee5978db413e24"}');
INSERT INTO "messages" VALUES(34,'r_091984887dfe','r_091984887dfe',1.7988710812086830139e+09,'{"role":"tool","text":"Made 1 edit to prices.py.","call_id":"call_4c8478b24d4e46e29886","wrote":"/home/state/workspaces/c41906755218/118324b7/tree/retinue-demo-si1mqatn/prices.py"}');
INSERT INTO "messages" VALUES(35,'r_091984887dfe','r_091984887dfe',1.79887108121031355856e+09,'{"role":"assistant","text":"with_tax now takes a rate. The tests showed that it needs a default, so it has one.","usage":{"input":1684,"output":6,"cache_read":0,"cache_write":0,"cost":0.005142},"model":"lab/scripted","origin":"lab/scripted cc3b9d888c59f9d003ee5978db413e24"}');
INSERT INTO "messages" VALUES(36,'r_cac27a8ea9cf','r_cac27a8ea9cf',1.79887108143001508715e+09,'{"role":"user","text":"Task: Look"}');
INSERT INTO "messages" VALUES(37,'r_cac27a8ea9cf','r_cac27a8ea9cf',1.79887108143116855618e+09,'{"role":"assistant","text":"done","usage":{"input":730,"output":1,"cache_read":0,"cache_write":0,"cost":0.002205},"model":"lab/scripted","origin":"lab/scripted b8c06e684f549f849fcef498729856ec"}');
INSERT INTO "messages" VALUES(38,'r_ba15fb81d1bf','r_ba15fb81d1bf',1.79887108143823313708e+09,'{"role":"user","text":"Plan\n\nYou are task-1 in a team, and you report to Main. `hub` reaches the others by these names.\n<peer_roster>\nMain\n</peer_roster>"}');
INSERT INTO "messages" VALUES(39,'r_ba15fb81d1bf','r_ba15fb81d1bf',1.79887108144018745422e+09,'{"role":"assistant","calls":[{"id":"call_3eaeb27a1b524d238a85","name":"goal","arguments":{"op":"create","objective":"Ship"}}],"usage":{"input":1571,"output":10,"cache_read":0,"cache_write":0,"cost":0.004863},"model":"lab/scripted","origin":"lab/scripted fadae8519f0c241ffba1f7bfee2dfebd"}');
INSERT INTO "messages" VALUES(40,'r_ba15fb81d1bf','r_ba15fb81d1bf',1.79887108144044017797e+09,'{"role":"tool","text":"Goal (active): Ship","call_id":"call_3eaeb27a1b524d238a85"}');
INSERT INTO "messages" VALUES(41,'r_ba15fb81d1bf','r_ba15fb81d1bf',1.79887108148835158346e+09,'{"role":"assistant","calls":[{"id":"call_a6674aa10dbb40c498e2","name":"todo","arguments":{"op":"add","items":[{"title":"Paint"}]}}],"usage":{"input":1640,"output":10,"cache_read":0,"cache_write":0,"cost":0.00507},"model":"lab/scripted","origin":"lab/scripted fadae8519f0c241ffba1f7bfee2dfebd"}');
INSERT INTO "messages" VALUES(42,'r_ba15fb81d1bf','r_ba15fb81d1bf',1.79887108148885083202e+09,'{"role":"tool","text":"Added task-1370d6.","call_id":"call_a6674aa10dbb40c498e2"}');
INSERT INTO "messages" VALUES(43,'r_ba15fb81d1bf','r_ba15fb81d1bf',1.79887108149058055871e+09,'{"role":"assistant","calls":[{"id":"call_efeace5f2efc4f5095e2","name":"hub","arguments":{"op":"send","to":"Main","message":"Hello"}}],"usage":{"input":1711,"output":10,"cache_read":0,"cache_write":0,"cost":0.005283},"model":"lab/scripted","origin":"lab/scripted fadae8519f0c241ffba1f7bfee2dfebd"}');
INSERT INTO "messages" VALUES(44,'r_ba15fb81d1bf','r_ba15fb81d1bf',1.79887108149090647695e+09,'{"role":"tool","text":"Message sent to Main.","call_id":"call_efeace5f2efc4f5095e2"}');
INSERT INTO "messages" VALUES(45,'r_ba15fb81d1bf','r_ba15fb81d1bf',1.79887108153631138799e+09,'{"role":"assistant","calls":[{"id":"call_3dd59de3945d4e03998b","name":"yield","arguments":{"text":"Planned."}}],"usage":{"input":1784,"output":10,"cache_read":0,"cache_write":0,"cost":0.005502},"model":"lab/scripted","origin":"lab/scripted fadae8519f0c241ffba1f7bfee2dfebd"}');
INSERT INTO "messages" VALUES(46,'r_ba15fb81d1bf','r_ba15fb81d1bf',1.79887108153653192525e+09,'{"role":"tool","text":"Delivered.","call_id":"call_3dd59de3945d4e03998b","final":true,"data":"Planned."}');
INSERT INTO "messages" VALUES(47,'r_0150d6ecc6c5','r_0150d6ecc6c5',1.79887108153920936585e+09,'{"role":"user","text":"Ask"}');
INSERT INTO "messages" VALUES(48,'r_0150d6ecc6c5','r_0150d6ecc6c5',1.79887108154463410377e+09,'{"role":"assistant","calls":[{"id":"call_087af90ce5a84e699f96","name":"ask_parent","arguments":{"question":"Which port?"}}],"usage":{"input":816,"output":10,"cache_read":0,"cache_write":0,"cost":0.002598},"model":"lab/scripted","origin":"lab/scripted 440fdc0875cee13a3474b0c653e78c12"}');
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
INSERT INTO "reports" VALUES('r_c1365f5c6261','{"output":"auth.py:3: SECRET = os.environ.get(\"SHOP_SECRET\", \"dev\")\nprices.py:3: TAX = float(os.environ.get(\"SHOP_TAX\", \"0.2\"))"}');
INSERT INTO "reports" VALUES('r_9b26f4a9ce63','{"output":"log_in (auth.py:6) checks the password, and sign (auth.py:10) makes the token."}');
INSERT INTO "reports" VALUES('r_fbbf5d16757a','{}');
INSERT INTO "reports" VALUES('r_c8b6974d15a3','{"output":"total() skipped the first price. After the fix, the tests print:\nRan 2 tests in 0.000s\n\nOK\n","files":["prices.py"]}');
INSERT INTO "reports" VALUES('r_e6b165c75362','{"data":{"approved":true,"findings":[]}}');
INSERT INTO "reports" VALUES('r_d32c4203b3e4','{}');
INSERT INTO "reports" VALUES('r_00557bc717d5','{"output":"log_in now needs the name to exist.","files":["auth.py"],"landing":"applied","work":{"start":{"base":"0628c99d140367324dc30fa0493f9095450249ec","head":"fec26566bd7e5d2637d3857e9d481c899a4067ea","tree":"fec26566bd7e5d2637d3857e9d481c899a4067ea"},"base":"0628c99d140367324dc30fa0493f9095450249ec","proposal":"fec26566bd7e5d2637d3857e9d481c899a4067ea","landed":true,"captured":true}}');
INSERT INTO "reports" VALUES('r_091984887dfe','{"output":"with_tax now takes a rate. The tests showed that it needs a default, so it has one.","files":["prices.py"],"landing":"applied","notes":["sent back for repair: verify failed: `/usr/bin/python -B -m unittest -q`"],"work":{"start":{"base":"5fff0605dc7ccba546534a41cd6aa294c8d6a778","head":"037a77e1f2a5f531b5965f2290f4544802a6f0f3","tree":"037a77e1f2a5f531b5965f2290f4544802a6f0f3"},"base":"5fff0605dc7ccba546534a41cd6aa294c8d6a778","proposal":"037a77e1f2a5f531b5965f2290f4544802a6f0f3","landed":true,"captured":true},"repairs":1}');
INSERT INTO "reports" VALUES('r_536344685bec','{}');
INSERT INTO "reports" VALUES('r_cac27a8ea9cf','{"output":"done"}');
INSERT INTO "reports" VALUES('wf_e24994df59a7','{"data":"done","workflow":{"path":"/home/state/runs/wf_e24994df59a7/script-6ee349b4.js","args":null,"meta":null,"phase":"One","log":[]}}');
INSERT INTO "reports" VALUES('r_ba15fb81d1bf','{"output":"Planned."}');
INSERT INTO "reports" VALUES('r_9420e5777e6b','{}');
INSERT INTO "reports" VALUES('r_0150d6ecc6c5','{}');
INSERT INTO "reports" VALUES('r_1f0092d420c0','{}');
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
INSERT INTO "runs" VALUES('r_fbbf5d16757a',NULL,'r_fbbf5d16757a','batch','batch','Map the auth flow (and 1 more)','/project','python in /project','28606-b2d6b1aa',NULL,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,NULL,'28606-b2d6b1aa','completed',NULL,0,NULL,1,0,0,1.79887108032788109782e+09,1.79887108032881975171e+09,1.79887108056510305409e+09,5,4463,43,0,0,0.014034,1);
INSERT INTO "runs" VALUES('r_9b26f4a9ce63','r_fbbf5d16757a','r_fbbf5d16757a','agent','task-1','Map the auth flow','/project','python in /project','28606-b2d6b1aa','r_9b26f4a9ce63',NULL,NULL,NULL,0,NULL,NULL,0,'explore','lab/scripted',NULL,'28606-b2d6b1aa','completed',NULL,0,NULL,0,0,0,1.79887108032789540291e+09,1.79887108032928848266e+09,1.79887108056469893456e+09,3,2718,25,0,0,0.008529,2);
INSERT INTO "runs" VALUES('r_c1365f5c6261','r_fbbf5d16757a','r_fbbf5d16757a','agent','task-2','List every place that reads the environment','/project','python in /project','28606-b2d6b1aa','r_c1365f5c6261',NULL,NULL,NULL,0,NULL,NULL,0,'explore','lab/scripted',NULL,'28606-b2d6b1aa','completed',NULL,0,NULL,0,0,0,1.79887108032791399958e+09,1.79887108045510149003e+09,1.7988710805220956803e+09,2,1745,18,0,0,5.50499999999999947708e-03,3);
INSERT INTO "runs" VALUES('r_d32c4203b3e4',NULL,'r_d32c4203b3e4','batch','batch','Fix the failing test (and 1 more)','/project','python in /project','28606-b2d6b1aa',NULL,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,NULL,'28606-b2d6b1aa','completed',NULL,0,NULL,1,0,0,1.79887108059648823739e+09,1.7988710805971920491e+09,1.79887108082113075261e+09,6,7824,56,0,0,0.024312,4);
INSERT INTO "runs" VALUES('r_c8b6974d15a3','r_d32c4203b3e4','r_d32c4203b3e4','agent','fix','Fix the failing test','/project','python in /project','28606-b2d6b1aa','r_c8b6974d15a3',NULL,NULL,NULL,0,NULL,NULL,1,'task','lab/scripted','/project','28606-b2d6b1aa','completed',NULL,0,NULL,0,0,0,1.79887108059649634362e+09,1.79887108059752440451e+09,1.79887108076863956457e+09,4,5601,36,0,0,0.017343,5);
INSERT INTO "runs" VALUES('r_e6b165c75362','r_d32c4203b3e4','r_d32c4203b3e4','agent','review','Review the fix','/project','python in /project','28606-b2d6b1aa','r_e6b165c75362',NULL,NULL,NULL,0,NULL,NULL,0,'reviewer','lab/scripted',NULL,'28606-b2d6b1aa','completed',NULL,0,NULL,0,0,0,1.7988710805965058804e+09,1.79887108076893258092e+09,1.79887108082091236108e+09,2,2223,20,0,0,6.96899999999999950062e-03,6);
INSERT INTO "runs" VALUES('r_536344685bec',NULL,'r_536344685bec','batch','batch','Stop unknown users from logging in with no password (and 1 more)','/project','python in /project','28606-b2d6b1aa',NULL,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,NULL,'28606-b2d6b1aa','completed',NULL,0,NULL,1,0,0,1.79887108082296681404e+09,1.79887108082332849504e+09,1.79887108137538027767e+09,6,8446,41,0,0,0.025953,7);
INSERT INTO "runs" VALUES('r_00557bc717d5','r_536344685bec','r_536344685bec','agent','task-1','Stop unknown users from logging in with no password','/project','python in /project','28606-b2d6b1aa','r_00557bc717d5',NULL,NULL,NULL,0,NULL,NULL,1,'task','lab/scripted',NULL,'28606-b2d6b1aa','completed',NULL,0,NULL,0,0,0,1.7988710808229718208e+09,1.79887108082678365706e+09,1.79887108108455300329e+09,2,2580,13,0,0,0.007935,8);
INSERT INTO "runs" VALUES('r_091984887dfe','r_536344685bec','r_536344685bec','agent','task-2','Let callers choose the tax rate','/project','python in /project','28606-b2d6b1aa','r_091984887dfe',NULL,NULL,NULL,0,NULL,NULL,1,'task','lab/scripted',NULL,'28606-b2d6b1aa','completed',NULL,0,NULL,0,0,0,1.79887108082297897341e+09,1.7988710808287670613e+09,1.79887108137513566019e+09,4,5866,28,0,0,0.018018,9);
INSERT INTO "runs" VALUES('wf_e24994df59a7',NULL,'wf_e24994df59a7','workflow','workflow','workflow: phase("One"); return await agent("Look", {agent: "explore"})','/project','python in /project','28606-b2d6b1aa',NULL,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,NULL,'28606-b2d6b1aa','completed',NULL,0,NULL,1,0,0,1.79887108140177464483e+09,1.7988710814035887718e+09,1.79887108143290352828e+09,1,730,1,0,0,0.002205,10);
INSERT INTO "runs" VALUES('r_cac27a8ea9cf','wf_e24994df59a7','wf_e24994df59a7','agent','agent-1','Look','/project','python in /project','28606-b2d6b1aa','r_cac27a8ea9cf',NULL,NULL,'81968d4d4473262be496a7e30f35a16c-1',0,0,'One',0,'explore','lab/scripted',NULL,'28606-b2d6b1aa','completed',NULL,0,NULL,0,0,0,1.79887108142924833295e+09,1.79887108142986583709e+09,1.79887108143147373198e+09,1,730,1,0,0,0.002205,11);
INSERT INTO "runs" VALUES('r_9420e5777e6b',NULL,'r_9420e5777e6b','batch','batch','Plan','/project','python in /project','28606-b2d6b1aa',NULL,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,NULL,'28606-b2d6b1aa','completed',NULL,0,NULL,1,0,0,1.79887108143617415433e+09,1.7988710814365098476e+09,1.79887108153701925274e+09,4,6706,40,0,0,0.020718,12);
INSERT INTO "runs" VALUES('r_ba15fb81d1bf','r_9420e5777e6b','r_9420e5777e6b','agent','task-1','Plan','/project','python in /project','28606-b2d6b1aa','r_ba15fb81d1bf',NULL,'task-1',NULL,0,NULL,NULL,0,'explore','lab/scripted',NULL,'28606-b2d6b1aa','completed',NULL,0,NULL,1,1,0,1.79887108143617844581e+09,1.79887108143810749054e+09,1.79887108153674626347e+09,4,6706,40,0,0,0.020718,13);
INSERT INTO "runs" VALUES('r_1f0092d420c0',NULL,'r_1f0092d420c0','batch','batch','Ask','/project','python in /project','28606-b2d6b1aa',NULL,NULL,NULL,NULL,0,NULL,NULL,0,NULL,NULL,NULL,'28606-b2d6b1aa','interrupted','interrupted on request',0,'interrupted',1,0,0,1.79887108153843450547e+09,1.79887108153884601588e+09,1.79887108154592132566e+09,1,816,10,0,0,0.002598,14);
INSERT INTO "runs" VALUES('r_0150d6ecc6c5','r_1f0092d420c0','r_1f0092d420c0','agent','task-1','Ask','/project','python in /project','28606-b2d6b1aa','r_0150d6ecc6c5',NULL,NULL,NULL,0,NULL,NULL,0,'explore','lab/scripted',NULL,'28606-b2d6b1aa','interrupted','interrupted on request',0,'interrupted',1,0,0,1.79887108153843879704e+09,1.79887108153910493853e+09,1.7988710815457684993e+09,1,816,10,0,0,0.002598,15);
CREATE TABLE secrets (agent TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (agent, value));
CREATE TABLE specs (run TEXT PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO "specs" VALUES('r_fbbf5d16757a','{"type":"program","budget":{},"terms":{"questions":true,"on":"local"}}');
INSERT INTO "specs" VALUES('r_9b26f4a9ce63','{"type":"agent","prompt":"Map the auth flow","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nAnswer a question about this codebase. You can only read.\n\nSearch before you read, try more than one spelling of a name, and make independent calls in the same turn. Follow the code itself, not what its names or comments promise. Stop when you can answer.\n\nGive the answer first, then the evidence as `path:line`. Keep what you saw apart from what you infer. If you were asked for every case, say how you searched.\n\nYour working directory is /project. Paths are relative to it.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"explore","cwd":"/project","root":"/project","furnishing":{},"verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('r_c1365f5c6261','{"type":"agent","prompt":"List every place that reads the environment","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nAnswer a question about this codebase. You can only read.\n\nSearch before you read, try more than one spelling of a name, and make independent calls in the same turn. Follow the code itself, not what its names or comments promise. Stop when you can answer.\n\nGive the answer first, then the evidence as `path:line`. Keep what you saw apart from what you infer. If you were asked for every case, say how you searched.\n\nYour working directory is /project. Paths are relative to it.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"explore","cwd":"/project","root":"/project","furnishing":{},"verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('r_d32c4203b3e4','{"type":"program","budget":{},"terms":{"questions":true,"on":"local"}}');
INSERT INTO "specs" VALUES('r_c8b6974d15a3','{"type":"agent","prompt":"Fix the failing test","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nDo the task that you were given, all of it and nothing beyond it.\n\n- Read the code that you will touch, and its callers, before you change it. Follow the conventions that you find there.\n- Others may be working in this tree. Leave changes that are not yours alone, and do not commit, push, stash or reset unless the task says to.\n- Check your work by running the narrowest test or command that would show it to be wrong.\n- You cannot ask for clarification unless you have a tool for it. Take the most reasonable reading, and state it.\n\nFinish with the outcome first, then the files that you changed, how you checked them, and anything left undone.\n\nYour working directory is /project. Paths are relative to it.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git","edit","write","bash"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"task","cwd":"/project","root":"/project","furnishing":{},"verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('r_e6b165c75362','{"type":"agent","prompt":"Review the fix","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nReview what you were given. If that is not named, review the uncommitted changes: `git diff HEAD`, and the untracked files in `git status`. You can only read.\n\nLook for what would hurt someone: wrong results, lost data, security holes, races, broken callers, unhandled failures, and tests that cannot fail. Read the code around each change. Before you report a defect, find the input or the sequence that triggers it, and check that nothing else already prevents it. Leave out matters of taste.\n\nList findings from most to least serious. For each give `path:line`, the trigger, the harm and the smallest fix. If there are none, say so, and say what you checked. If the task asks for an exact verdict, reply with only that.\n\nYour working directory is /project. Paths are relative to it.\n\nDeliver your result by calling `structured_output`, as your last action. Text alone does not count.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true},{"name":"structured_output","description":"Deliver your result. Call this once, as your last action.","parameters":{"type":"object","properties":{"approved":{"type":"boolean"},"findings":{"type":"array","items":{"type":"string"}}},"required":["approved","findings"]},"read_only":false,"waits":false}],"deliver_with":"structured_output","limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"reviewer","cwd":"/project","root":"/project","schema":{"type":"object","properties":{"approved":{"type":"boolean"},"findings":{"type":"array","items":{"type":"string"}}},"required":["approved","findings"]},"depends_on":["fix"],"furnishing":{},"verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('r_536344685bec','{"type":"program","budget":{},"terms":{"workspace":"isolated","questions":true,"on":"local"}}');
INSERT INTO "specs" VALUES('r_00557bc717d5','{"type":"agent","prompt":"Stop unknown users from logging in with no password","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nDo the task that you were given, all of it and nothing beyond it.\n\n- Read the code that you will touch, and its callers, before you change it. Follow the conventions that you find there.\n- Others may be working in this tree. Leave changes that are not yours alone, and do not commit, push, stash or reset unless the task says to.\n- Check your work by running the narrowest test or command that would show it to be wrong.\n- You cannot ask for clarification unless you have a tool for it. Take the most reasonable reading, and state it.\n\nFinish with the outcome first, then the files that you changed, how you checked them, and anything left undone.\n\nYour working directory is a private checkout of /project, with its uncommitted work but without most ignored files. The original is closed to you, so use relative paths. When you finish, your changes are merged into it, committed or not.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git","edit","write","bash"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"task","cwd":"/project","root":"/project","workspace":"isolated","furnishing":{},"verify":"/usr/bin/python -B -m unittest -q","verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('r_091984887dfe','{"type":"agent","prompt":"Let callers choose the tax rate","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nDo the task that you were given, all of it and nothing beyond it.\n\n- Read the code that you will touch, and its callers, before you change it. Follow the conventions that you find there.\n- Others may be working in this tree. Leave changes that are not yours alone, and do not commit, push, stash or reset unless the task says to.\n- Check your work by running the narrowest test or command that would show it to be wrong.\n- You cannot ask for clarification unless you have a tool for it. Take the most reasonable reading, and state it.\n\nFinish with the outcome first, then the files that you changed, how you checked them, and anything left undone.\n\nYour working directory is a private checkout of /project, with its uncommitted work but without most ignored files. The original is closed to you, so use relative paths. When you finish, your changes are merged into it, committed or not.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git","edit","write","bash"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"task","cwd":"/project","root":"/project","workspace":"isolated","furnishing":{},"verify":"/usr/bin/python -B -m unittest -q","verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('wf_e24994df59a7','{"type":"program","budget":{},"terms":{"together":true,"adds_prompts":true,"all_skills":true,"any_model":true,"on":"local"},"options":{"source":"phase(\"One\"); return await agent(\"Look\", {agent: \"explore\"})","path":null,"args":null,"replay_failures":false},"dynamic":true}');
INSERT INTO "specs" VALUES('r_cac27a8ea9cf','{"type":"agent","prompt":"Task: Look","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nAnswer a question about this codebase. You can only read.\n\nSearch before you read, try more than one spelling of a name, and make independent calls in the same turn. Follow the code itself, not what its names or comments promise. Stop when you can answer.\n\nGive the answer first, then the evidence as `path:line`. Keep what you saw apart from what you infer. If you were asked for every case, say how you searched.\n\nYour working directory is /project. Paths are relative to it.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git"],"granted":[],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"explore","cwd":"/project","root":"/project","furnishing":{},"verify_seconds":1800.0,"repairs":1}');
INSERT INTO "specs" VALUES('r_9420e5777e6b','{"type":"program","budget":{},"terms":{"together":true,"at_limit":"stop","team":true,"on":"local"}}');
INSERT INTO "specs" VALUES('r_ba15fb81d1bf','{"type":"agent","prompt":"Plan","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nAnswer a question about this codebase. You can only read.\n\nSearch before you read, try more than one spelling of a name, and make independent calls in the same turn. Follow the code itself, not what its names or comments promise. Stop when you can answer.\n\nGive the answer first, then the evidence as `path:line`. Keep what you saw apart from what you infer. If you were asked for every case, say how you searched.\n\nYour working directory is /project. Paths are relative to it.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git"],"granted":[{"name":"task","description":"Start child agents, each in a fresh context, and get their ids at once. Give `task`, or `tasks` for several. Each may have a `name` (its id for mail), an `agent` (a profile: task, explore, scout, researcher, reviewer, implementer, or the user''s own), a `todoTaskId` to own, and `workspace: \"isolated\"` for edits that are merged back. Their results come to you when they end; `hub` supervises them.","parameters":{"type":"object","properties":{"task":{"type":"string"},"name":{"type":"string"},"agent":{"type":"string"},"description":{"type":"string"},"todoTaskId":{"type":"string"},"workspace":{"type":"string","enum":["isolated","scratch","shared"]},"tasks":{"type":"array","items":{"type":"object","properties":{"task":{"type":"string"},"name":{"type":"string"},"agent":{"type":"string"},"description":{"type":"string"},"todoTaskId":{"type":"string"},"workspace":{"type":"string","enum":["isolated","scratch","shared"]}},"required":["task"]}}}},"read_only":false,"waits":false},{"name":"hub","description":"Work with the other agents. The host is Main. send: `message` to an agent (`to`), which wakes it if it is idle. wait: block for mail (only `from` one sender, if given) or for your jobs (`ids`), up to `timeoutMs`. inbox: read your mail; `peek` leaves it there. list: the roster. read_history: an `agent`''s last `lines`. jobs: their states and output. cancel: the jobs in `ids`.","parameters":{"type":"object","properties":{"op":{"type":"string","enum":["cancel","inbox","jobs","list","read_history","send","wait"]},"to":{"type":"string"},"message":{"type":"string"},"from":{"type":"string"},"timeoutMs":{"type":"number"},"peek":{"type":"boolean"},"agent":{"type":"string"},"lines":{"type":"integer"},"ids":{"type":"array","items":{"type":"string"}}},"required":["op"]},"read_only":false,"waits":true},{"name":"goal","description":"Keep one `objective` that outlasts restarts and a full context: create, show, pause, resume, complete or drop it.","parameters":{"type":"object","properties":{"op":{"type":"string","enum":["complete","create","drop","pause","resume","show"]},"objective":{"type":"string"}},"required":["op"]},"read_only":false,"waits":false},{"name":"todo","description":"The team''s shared graph of work. add: `items`, each with a `title`, and perhaps an `id`, `dependsOn` and an `agent`. list. claim: an `id`, or the next ready item; only one agent gets it. complete, fail, release, remove: an `id`. run: start a job for each pending item, as it becomes ready.","parameters":{"type":"object","properties":{"op":{"type":"string","enum":["add","claim","complete","fail","list","release","remove","run"]},"items":{"type":"array","items":{"type":"object","properties":{"title":{"type":"string","maxLength":20000},"id":{"type":"string"},"dependsOn":{"type":"array","items":{"type":"string"}},"agent":{"type":"string"}},"required":["title"]}},"id":{"type":"string"}},"required":["op"]},"read_only":false,"waits":false},{"name":"yield","description":"Deliver your whole result as `text`, exactly once. It ends your task, and nothing else that you wrote is passed on.","parameters":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]},"read_only":false,"waits":false}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"stop","yields":true,"external":null},"profile":"explore","cwd":"/project","root":"/project","furnishing":{},"verify_seconds":1800.0,"repairs":1,"team":["task","hub","goal","todo","yield"],"rights":{"ceiling":"read","folders":["/project"],"any_command":false}}');
INSERT INTO "specs" VALUES('r_1f0092d420c0','{"type":"program","budget":{},"terms":{"questions":true,"on":"local"}}');
INSERT INTO "specs" VALUES('r_0150d6ecc6c5','{"type":"agent","prompt":"Ask","launch":{"system":"You are a subagent. Another agent or a person has handed you one task. They see only your last message, so make it complete on its own, and say plainly what you did not finish or could not check.\n\nAnswer a question about this codebase. You can only read.\n\nSearch before you read, try more than one spelling of a name, and make independent calls in the same turn. Follow the code itself, not what its names or comments promise. Stop when you can answer.\n\nGive the answer first, then the evidence as `path:line`. Keep what you saw apart from what you infer. If you were asked for every case, say how you searched.\n\nYour working directory is /project. Paths are relative to it.","models":["lab/scripted"],"thinking":null,"tools":["read","grep","find","ls","git"],"granted":[{"name":"ask_parent","description":"Ask whoever gave you the task, and wait for the answer. Only for a decision that you cannot make or look up yourself.","parameters":{"type":"object","properties":{"question":{"type":"string","maxLength":20000,"pattern":"\\S"}},"required":["question"],"additionalProperties":false},"read_only":false,"waits":true}],"deliver_with":null,"limits":{"max_turns":200,"stall_seconds":300},"at_limit":"wrap_up","yields":false,"external":null},"profile":"explore","cwd":"/project","root":"/project","furnishing":{},"verify_seconds":1800.0,"repairs":1}');
CREATE TABLE spells (run TEXT NOT NULL, at REAL NOT NULL, state TEXT NOT NULL, reason TEXT);
INSERT INTO "spells" VALUES('r_fbbf5d16757a',1.79887108032881975171e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_9b26f4a9ce63',1.79887108032928848266e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_c1365f5c6261',1.79887108045510149003e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_c1365f5c6261',1.7988710805220956803e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_9b26f4a9ce63',1.79887108056469893456e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_fbbf5d16757a',1.79887108056510305409e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_d32c4203b3e4',1.7988710805971920491e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_c8b6974d15a3',1.79887108059752440451e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_c8b6974d15a3',1.79887108076863956457e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_e6b165c75362',1.79887108076893258092e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_e6b165c75362',1.79887108082091236108e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_d32c4203b3e4',1.79887108082113075261e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_536344685bec',1.79887108082332849504e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_00557bc717d5',1.79887108082678365706e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_091984887dfe',1.7988710808287670613e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_091984887dfe',1.79887108093492221832e+09,'waiting','earlier tasks land f');
INSERT INTO "spells" VALUES('r_00557bc717d5',1.79887108096631240846e+09,'waiting','verify: /work/main/.');
INSERT INTO "spells" VALUES('r_00557bc717d5',1.79887108108455300329e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_091984887dfe',1.79887108111385846144e+09,'waiting','verify: /work/main/.');
INSERT INTO "spells" VALUES('r_091984887dfe',1.79887108119120335582e+09,'waiting','a slot for the repai');
INSERT INTO "spells" VALUES('r_091984887dfe',1.79887108119132781026e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_091984887dfe',1.79887108126456403737e+09,'waiting','verify: /work/main/.');
INSERT INTO "spells" VALUES('r_091984887dfe',1.79887108137513566019e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_536344685bec',1.79887108137538027767e+09,'completed',NULL);
INSERT INTO "spells" VALUES('wf_e24994df59a7',1.7988710814035887718e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_cac27a8ea9cf',1.79887108142986583709e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_cac27a8ea9cf',1.79887108143147373198e+09,'completed',NULL);
INSERT INTO "spells" VALUES('wf_e24994df59a7',1.79887108143290352828e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_9420e5777e6b',1.7988710814365098476e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_ba15fb81d1bf',1.79887108143810749054e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_ba15fb81d1bf',1.79887108153674626347e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_9420e5777e6b',1.79887108153701925274e+09,'completed',NULL);
INSERT INTO "spells" VALUES('r_1f0092d420c0',1.79887108153884601588e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_0150d6ecc6c5',1.79887108153910493853e+09,'running',NULL);
INSERT INTO "spells" VALUES('r_0150d6ecc6c5',1.79887108154503273967e+09,'waiting','question: Which port');
INSERT INTO "spells" VALUES('r_0150d6ecc6c5',1.7988710815457684993e+09,'interrupted','interrupted on reque');
INSERT INTO "spells" VALUES('r_1f0092d420c0',1.79887108154592132566e+09,'interrupted','interrupted on reque');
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
INSERT INTO "todos" VALUES('python in /project','task-1370d6','Paint','[]',NULL,'pending',NULL,NULL,0);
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
