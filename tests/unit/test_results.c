/* The pure parts of delivering a result. tests/e2e/test_receipts.py has Python load the files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/settings.h"
#include "base/util.h"
#include "tools/results/deliver.h"
#include "tools/results/preview.h"
#include "tools/results/shape.h"

static struct span text(const char *string)
{
    return (struct span){string, strlen(string)};
}

/* In `answer`, ' stands for a quote and ` for an escaped one. */
static void deliver_to_cell(const char *answer, struct tool_result *result)
{
    struct settings settings = {.max_output_bytes = 50000, .tool_result_max_rows = 1};
    struct tool_scope scope = {.box = &(struct toolbox){.settings = &settings},
                               .reach = REACH_CELL};
    cleanup_buf struct buf json = {0};
    for (; *answer; answer++)
        buf_puts(&json, *answer == '\'' ? "\"" : *answer == '`' ? "\\\"" : (char[]){*answer, 0});
    struct error err;
    assert_int_equal(result_deliver(&scope, "a__b", NULL, &json, result, &err), 0);
}

#define TEXT(words) "{'type':'text','text':'" words "'}"
#define ONLY(words) "{'content':[" TEXT(words) "]}"

static void code_gets_the_value_itself(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {ONLY(" [1, 2] "), "[1, 2]"},
        {ONLY("a,b\\n1,2"), "\"a,b\\n1,2\""},
        {"{'content':[]}", "\"\""},
        {"{'content':[" TEXT("a") "," TEXT("b") "]}", "\"a\\nb\""},
        {"{'content':[" TEXT("Found:") "," TEXT("{}") "," TEXT("{}") "]}", "[{},\n{}]"},
        {"{'content':[" TEXT("a") "],'structuredContent':{'result':['a']}}", "[\"a\"]"},
        {"{'content':[" TEXT("a") "],'structuredContent':{'content':'a'}}", "\"a\""},
        {"{'content':[" TEXT("One.") "],'structuredContent':{'n':1}}", "{\"n\":1}"},
        {"{'content':[{'type':'image','data':'AA=='}]}",
         "[{\"type\":\"image\",\"data\":\"AA==\"}]"},
        {"{'content':[" TEXT("[404]") "],'isError':true}", "\"[404]\""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_tool_result struct tool_result result = {0};
        deliver_to_cell(cases[i][0], &result);
        assert_string_equal(buf_text(&result.text), cases[i][1]);
    }
}

static void code_never_gets_part_of_a_value(void **state)
{
    (void)state;
    cleanup_buf struct buf answer = {0};
    buf_puts(&answer, "{'structuredContent':{'rows':[0");
    for (int i = 0; i < 50000; i++)
        buf_puts(&answer, ",0");
    buf_puts(&answer, "]}}");
    cleanup_tool_result struct tool_result result = {0};
    deliver_to_cell(answer.data, &result);
    assert_true(result.is_error);
    assert_non_null(strstr(result.text.data, "50001 rows"));
}

static void only_a_plain_nothing_is_empty(void **state)
{
    (void)state;
    static const struct {
        const char *answer;
        bool empty;
    } cases[] = {
        {ONLY("[ ]"), true},
        {ONLY("{`total`:0,`has_more`:false,`data`:{`items`:[]}}"), true},
        {"{'content':[],'structuredContent':{'result':[]}}", true},
        {"{'content':[]}", false},
        {ONLY("ok"), false},
        {ONLY("{}"), false},
        {ONLY("[0]"), false},
        {ONLY("{`errors`:[]}"), false},
        {ONLY("{`done`:false,`items`:[]}"), false},
        {ONLY("{`status`:`pending`,`items`:[]}"), false},
        {"{'content':[" TEXT("Still indexing.") "," TEXT("[]") "]}", false},
        {"{'content':[" TEXT("[]") "],'isError':true}", false},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_tool_result struct tool_result result = {0};
        deliver_to_cell(cases[i].answer, &result);
        assert_int_equal(result.empty, cases[i].empty);
    }
}

static const char *const documents[][2] = {
    {"\xef\xbb\xbf{\"n\": 1, \"a\": {\"b\": [{\"x\": \"\\u00e9\"}, {\"y\": [1]}, {}], \"c\": 2}}",
     "JSON, 3 rows at a.b: x, y"},
    {"{\"a\": [1, 2, 3, 4, 5], \"a\": [6]}", "JSON, 1 row at a"},
    {"{\"a\": 1}\r\n\r\n{\"b\": null}\n{\"a\": 2}\n", "JSON Lines, 3 rows: a, b"},
    {"sep=;\r\nid;\"a\nb\"\r\n1;\"x\"\"\r\n\"\r\n;\r\n2;y\r\n", "CSV, 2 rows: id, a b"},
    {"name, age, 2024\nAda, 36, 1\nAlan, 41, 2\n", "CSV, 2 rows: name, age, 2024"},
    {"Dear Ada, hello\nYours, Alan\n", "text"},
    {"", "text"},
};

static void a_files_line_names_its_rows_and_columns(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(documents); i++) {
        cleanup_buf struct buf line = {0};
        preview_line(text(documents[i][0]), &line);
        assert_string_equal(buf_text(&line), documents[i][1]);
    }
}

static void any_bytes_get_a_small_preview_and_a_cut_within_its_limits(void **state)
{
    (void)state;
    static const char damage[] = "{}[]\",;\t:\\ \r\n#a1\xff\xc3";
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        const char *whole = documents[(size_t)rand_r(&seed) % (ARRAY_SIZE(documents) - 1)][0];
        size_t length = round % 4 ? strlen(whole) : 1 + (size_t)rand_r(&seed) % strlen(whole);
        cleanup_free char *data = memcpy(malloc(length), whole, length);
        for (int left = rand_r(&seed) % 3; left > 0; left--)
            data[(size_t)rand_r(&seed) % length] = damage[(size_t)rand_r(&seed) % sizeof damage];

        cleanup_buf struct buf preview = {0}, cut = {0};
        preview_describe((struct span){data, length}, 20, &preview);
        cleanup_json json_t *parsed = json_loads(buf_text(&preview), JSON_ALLOW_NUL, NULL);
        assert_int_equal(json_get_integer(parsed, "bytes"), length);
        assert_in_range(json_string_length(json_object_get(parsed, "head")), 0, 20);

        struct shape shape;
        shape_find((struct span){data, length}, &shape);
        size_t max_bytes = (size_t)rand_r(&seed) % 100;
        shape_cut(&shape, 2, max_bytes, &cut);
        assert_in_range(cut.length, 0, max_bytes);
        assert_in_range(shape.rows, shape.has_rows, 2);
        if (shape.format == FORMAT_JSON) {
            shape_find(span_of(&cut), &shape);
            assert_int_equal(shape.format, FORMAT_JSON);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_gets_the_value_itself),
        cmocka_unit_test(code_never_gets_part_of_a_value),
        cmocka_unit_test(only_a_plain_nothing_is_empty),
        cmocka_unit_test(a_files_line_names_its_rows_and_columns),
        cmocka_unit_test(any_bytes_get_a_small_preview_and_a_cut_within_its_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
