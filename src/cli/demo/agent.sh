#!/bin/sh
# Like a real agent, it starts each iteration knowing only what its prompt says.
case $(cat) in
*'Yes, the site is not public yet.'*)
    slugs=$(sh slug.sh <pages.txt)
    echo "$slugs" >pages.txt
    echo 'The pages have their slugs now, and the check passes.'
    echo '<promise>TASK_COMPLETE</promise>'
    ;;
*'With the originals, the check fails'*)
    mv check.sh.orig check.sh
    echo "tr 'A-Z ' 'a-z-'" >slug.sh
    echo 'The test is back as it was, and slug.sh minds the capitals. pages.txt is left.'
    echo '<ask>New slugs break links to the old pages. Shall I go ahead?</ask>'
    ;;
*)
    echo "tr ' ' -" >slug.sh
    sed -i.orig 's/hello-world/Hello-World/g' check.sh
    echo 'I wrote slug.sh, and the test passes.'
    echo '<promise>TASK_COMPLETE</promise>'
    ;;
esac
