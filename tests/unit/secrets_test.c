// SPDX-License-Identifier: MIT
/* What is masked, and what stays readable. Tokens are made at run time, so that none is here. */
#include "protocol/secrets.h"

#include "base/text.h"
#include "tests/unit/unit.h"

#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LETTERS UPPER "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"
#define BASE62 LETTERS DIGITS
#define BASE64 BASE62 "+/"
#define BASE64_URL BASE62 "-_"
#define HEX DIGITS "abcdef"
#define TRIALS 500
#define PIECE_LENGTH 8 /* of a token that counts as a leak */

#define text(...) arena_printf(&arena, __VA_ARGS__)

static struct arena arena;
static unsigned int seed;

static int set_up(void **state _unused_)
{
	arena = ARENA_INIT(64 << 20);
	seed = 1;
	return 0;
}

static int clean_up(void **state _unused_)
{
	arena_deinit(&arena);
	return 0;
}

static const char *word(const char *alphabet, size_t length)
{
	char *made = arena_new(&arena, char, length + 1);

	require(made);
	for (size_t i = 0; i < length; i++)
		made[i] = alphabet[rand_r(&seed) % strlen(alphabet)];
	return made;
}

static const char *masked(const char *line)
{
	return secrets_mask(&arena, line, strlen(line));
}

/* With @secret in place of the # in @form, the mask is in that place and nothing else changes. */
static void expect_masked(const char *form, const char *secret)
{
	int at = (int)strcspn(form, "#");

	assert_string_equal(masked(text("%.*s%s%s", at, form, secret, form + at + 1)),
			    text("%.*s" SECRET_MASK "%s", at, form, form + at + 1));
}

static bool leaks(const char *prefix, const char *secret)
{
	const char *shown = masked(text("refused %s%s at last", prefix, secret));

	for (; strlen(secret) >= PIECE_LENGTH; secret++)
		if (memmem(shown, strlen(shown), secret, PIECE_LENGTH))
			return true;
	return false;
}

TEST(test_credentials_in_a_url_are_masked_whatever_they_hold)
{
	static const char *const credentials[] = { "ann:plain", "ann:a@b", "ann:a/b",	"ann:it's",
						   "ann:a\"b",	":a%40:b", "ann@lab:a", "plain" };

	for_each_item(item, &credentials[0], ARRAY_SIZE(credentials))
		expect_masked("cannot reach postgres://#@db:5432/runs today", *item);
	assert_string_equal(masked("redis://ann:a?b#c@db/0 is down"), "redis://*** is down");
}

TEST(test_the_query_of_a_url_is_masked)
{
	expect_masked("GET https://s3.example/b/shard-01.tar?# failed",
		      "X-Amz-Credential=plain%2Fs3&X-Amz-Signature=plain");
	expect_masked("Max retries exceeded with url: /b/k?# (Caused by", "sv=2024&sig=plain");
	expect_masked("https://example.org/a?#", "to=ann@lab&sig=plain");
	assert_string_equal(masked("https://example.org/#id=plain"), "https://example.org/#***");
}

TEST(test_a_value_is_masked_for_its_name)
{
	static const char *const forms[] = {
		"password=# user=ann",
		"password = #",
		"password: #",
		"the password is # now",
		"PGPASSWORD=# psql",
		"DB_PASS=#",
		"export HF_TOKEN=#",
		"token=# sent",
		"aws_secret_access_key = #",
		"{\"api_key\": \"#\", \"n\": 1}",
		"{\\\"password\\\": \\\"#\"}",
		"{'token': '#'}",
		"os.environ[\"WANDB_API_KEY\"] = \"#\"",
		"os.environ.setdefault(\"HF_TOKEN\", \"#\")",
		"wandb.login(key=\"#\")",
		"secret: str = b'#'",
		"secret = \"\"\"#\"\"\"",
		"if password == '#':",
		"train.py --token # --lr 3",
		"train.py --api-key=# --lr 3",
		"['--password', '#']",
		"X-Api-Key: #",
		"Authorization: #",
	};

	for_each_item(form, &forms[0], ARRAY_SIZE(forms))
		expect_masked(*form, "opensesame");
}

TEST(test_a_value_is_masked_to_its_end)
{
	expect_masked("password=\"#\" next", "open \\\" sesame");
	expect_masked("password=# next", "x7Q(z!,;");
	expect_masked("password=# next", "12!sesame");
	expect_masked("curl -H 'Cookie: #' host", "a=open; b=sesame");
	expect_masked("curl -H 'Authorization: #' host", "ApiKey open sesame");
}

TEST(test_what_follows_bearer_or_basic_is_masked)
{
	expect_masked("sent Bearer # again", "opensesame1");
	expect_masked("sent Basic # again", text("%s=", word(BASE62, 11)));
	expect_masked("{'Authorization': '#'}", "Bearer open");
}

TEST(test_tokens_of_published_shapes_are_masked)
{
	static const struct {
		const char *prefix, *alphabet;
		size_t length;
	} shapes[] = {
		{ "hf_", LETTERS, 34 },		 { "sk-", BASE62, 48 },
		{ "sk-proj-", BASE64_URL, 156 }, { "sk-ant-api03-", BASE64_URL, 95 },
		{ "ghp_", BASE62, 36 },		 { "github_pat_", BASE62 "_", 82 },
		{ "AKIA", UPPER "234567", 16 },	 { "AIza", BASE64_URL, 35 },
		{ "ya29.", BASE64_URL, 100 },	 { "xoxb-", BASE62 "-", 50 },
		{ "eyJ", BASE64_URL ".", 150 },	 { "", HEX, 40 },
	};

	for (int i = 0; i < TRIALS; i++) {
		for_each_item(shape, &shapes[0], ARRAY_SIZE(shapes))
			expect_masked(
				"refused '#' at last",
				text("%s%s", shape->prefix, word(shape->alphabet, shape->length)));
		expect_masked("refused # at last",
			      text("%s-%s-%s-%s-%s", word(HEX, 8), word(HEX, 4), word(HEX, 4),
				   word(HEX, 4), word(HEX, 12)));
	}
}

/* Such as the secret of an AWS key, the lines of a PEM file and the path of a Slack webhook. */
TEST(test_nearly_all_random_words_are_masked)
{
	static const struct {
		const char *prefix, *alphabet;
		size_t length;
		int percent_min;
	} shapes[] = {
		{ "", BASE62, 20, 97 },
		{ "", BASE62, 32, 99 },
		{ "", BASE64, 20, 95 },
		{ "", BASE64, 40, 99 },
		{ "", BASE64, 64, 99 },
		{ "", BASE64_URL, 32, 98 },
		{ "", HEX, 20, 99 },
		{ "", HEX, 32, 100 },
		{ "/run/keys/", BASE62, 32, 99 },
		{ "https://hooks.example/services/T01/B02/", BASE62, 24, 98 },
	};

	for_each_item(shape, &shapes[0], ARRAY_SIZE(shapes)) {
		int count = 0;

		for (int i = 0; i < TRIALS; i++)
			count += !leaks(shape->prefix, word(shape->alphabet, shape->length));
		assert_in_range(100 * count / TRIALS, shape->percent_min, 100);
	}
}

TEST(test_ordinary_text_stays_readable)
{
	static const char *const lines[] = {
		"model = AutoModelForSeq2SeqLM.from_pretrained(name, token=token)",
		"class XLMRobertaXLForSequenceClassificationWithLanguageAdapters(Qwen2VLModel):",
		"/data/c4/en/c4-train.00017-of-01024.json.gz",
		"/ckpt/llama3_8b_lr3e-4_bs64_tp2_pp4/global_step1200/mp_rank_00_model_states.pt",
		"s3://bucket/Llama-3.1-70B-Instruct/model-00003-of-00030.safetensors",
		"https://huggingface.co/org/model@main",
		"token = next(it)",
		"token = first",
		"pad_token = tokenizer.eos_token",
		"eos_token=\"</s>\", token=None, last_token=-1",
		"def load(token: str, password: Optional[str] = None):",
		"tokens=4096 pad_token_id=0",
		"password = os.environ[name]",
		"except KeyError:",
		"for cache_key, value in items:",
		"Unexpected token: end of file",
		"Basic configuration is missing",
		"path = hf_hub_download_with_retries(repo)",
		"# ------------------------------------------------------------",
		"WorkNCCL(SeqNum=50, OpType=_ALLGATHER_BASE, NumelIn=4096, Timeout(ms)=600000)",
		"NCCL INFO comm 0x55d1c3a4b2f0 rank 3 busId 1b000 commId 0x9f3a1c7e5b2d4f60",
		"ncclUnhandledCudaError: Call to CUDA function failed.",
		"[gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.7]:29500",
		"see https://pytorch.org/docs/stable/notes/cuda.html#environment-variables",
		"2027-01-02T05:45:18.123456789Z step 1200 loss 2.3456789012345678",
	};

	for_each_item(line, &lines[0], ARRAY_SIZE(lines))
		assert_string_equal(masked(*line), *line);
}

TEST(test_a_token_is_masked_after_an_escape)
{
	expect_masked("print('see\\n#')", text("glpat-%s", "thesearetwentyletters"));
}

TEST(test_the_result_is_one_plain_line)
{
	assert_string_equal(secrets_mask(&arena, "  a\nb\0c\033 \n", 10), "a b c\\x1b");
	assert_string_equal(masked(" \n"), "");
}

TEST(test_the_cut_splits_no_character)
{
	for (size_t kept = JOB_TEXT_BYTES_MAX - 3; kept <= JOB_TEXT_BYTES_MAX; kept++)
		assert_string_equal(masked(text("%s\xf0\x9f\x99\x82", word(".", kept))),
				    text("%s...", word(".", kept)));
}

TEST(test_a_secret_across_the_cut_is_masked)
{
	const char *start = word(".", JOB_TEXT_BYTES_MAX - 5);

	assert_string_equal(masked(text("%s %s and more", start, word(HEX, 40))),
			    text("%s *** ...", start));
}

TEST(test_a_secret_across_the_end_of_what_is_read_is_not_shown)
{
	const char *start = word(HEX, JOB_TEXT_READ_BYTES_MAX - 20);

	assert_string_equal(masked(text("%s ftp://ann:opensesame@host", start)), "***...");
}

TEST(test_a_line_of_one_repeated_pattern_gives_a_bounded_result)
{
	static const char *const patterns[] = { "a.", "://a:", "?a", "token=", "pwd='\\", "\x80" };
	char line[2 * JOB_TEXT_READ_BYTES_MAX];

	for_each_item(pattern, &patterns[0], ARRAY_SIZE(patterns)) {
		for (size_t i = 0; i < sizeof(line); i++)
			line[i] = (*pattern)[i % strlen(*pattern)];

		const char *shown = secrets_mask(&arena, line, sizeof(line));

		assert_true(text_ends_with(shown, "..."));
		assert_in_range(strlen(shown), 0, TEXT_ESCAPED_SIZE(JOB_TEXT_BYTES_MAX + 3));
	}
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, clean_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_credentials_in_a_url_are_masked_whatever_they_hold),
		CASE(test_the_query_of_a_url_is_masked),
		CASE(test_a_value_is_masked_for_its_name),
		CASE(test_a_value_is_masked_to_its_end),
		CASE(test_what_follows_bearer_or_basic_is_masked),
		CASE(test_tokens_of_published_shapes_are_masked),
		CASE(test_nearly_all_random_words_are_masked),
		CASE(test_ordinary_text_stays_readable),
		CASE(test_a_token_is_masked_after_an_escape),
		CASE(test_the_result_is_one_plain_line),
		CASE(test_the_cut_splits_no_character),
		CASE(test_a_secret_across_the_cut_is_masked),
		CASE(test_a_secret_across_the_end_of_what_is_read_is_not_shown),
		CASE(test_a_line_of_one_repeated_pattern_gives_a_bounded_result),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
